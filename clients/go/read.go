package cacheguard

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// TryLaterError means that nothing is known about the row. Answer 503, never 404, and do not
// query the database.
type TryLaterError struct {
	// Wait is how long to wait before the next try.
	Wait time.Duration
	// Err is the failure of Redis or the end of the context, if that was the cause.
	Err error
}

func (e *TryLaterError) Error() string {
	if e.Err != nil {
		return fmt.Sprintf("cacheguard: try again in %v: %v", e.Wait, e.Err)
	}
	return fmt.Sprintf("cacheguard: try again in %v", e.Wait)
}

func (e *TryLaterError) Unwrap() error { return e.Err }

// Load queries the SQL primary for one row, outside any transaction that is already open.
type Load[K ID, V any] func(ctx context.Context, id K) (row V, found bool, err error)

// LoadMany is like [Load], for all the misses at once. It gives the rows that exist.
type LoadMany[K ID, V any] func(ctx context.Context, ids []K) (map[K]V, error)

// Get gives the row and whether it exists. An error is a [*TryLaterError], or that of load or the
// codec.
func (c *Cache[K, V]) Get(ctx context.Context, id K, load Load[K, V]) (row V, found bool, err error) {
	var first map[Place]answer
	if c.options.Replica == nil { // A hit needs none of the read loop.
		p := c.Place(id)
		command := c.client.Do(ctx, "guard.get", p.Filter, p.Item, p.Key)
		if reply, err := command.Result(); err == nil {
			if a := parse(reply); a.word == "HIT" {
				row, err = c.options.Codec.Decode(a.payload)
				return row, err == nil, err
			}
		}
		first = map[Place]answer{}
		collect(ctx, c.client, []Place{p}, command, first)
	}
	rows, err := c.read(ctx, []K{id}, first, func(ctx context.Context, _ []K) (map[K]V, error) {
		row, found, err := load(ctx, id)
		if !found {
			return nil, err
		}
		return map[K]V{id: row}, err
	})
	row, found = rows[id]
	return row, found, err
}

// GetMany gives the rows that exist. Its errors are those of [Cache.Get].
func (c *Cache[K, V]) GetMany(ctx context.Context, ids []K, load LoadMany[K, V]) (map[K]V, error) {
	return c.read(ctx, ids, nil, load)
}

// reading is one call's progress.
type reading[K ID, V any] struct {
	*Cache[K, V]
	load LoadMany[K, V]
	ids  map[Place][]K // the ids that are spelled so
	rows map[K]V
}

// read starts from answers, if the caller has already asked.
func (c *Cache[K, V]) read(ctx context.Context, ids []K, answers map[Place]answer, load LoadMany[K, V]) (map[K]V, error) {
	began := time.Now()
	r := reading[K, V]{c, load, make(map[Place][]K, len(ids)), make(map[K]V, len(ids))}
	var pending []Place
	for _, id := range ids {
		p := c.Place(id)
		if r.ids[p] = append(r.ids[p], id); len(r.ids[p]) == 1 {
			pending = append(pending, p)
		}
	}
	if c.options.Replica != nil {
		values := peek(ctx, c.options.Replica, pending)
		if err := r.hits(values); err != nil {
			return nil, err
		}
		pending = slices.DeleteFunc(pending, func(p Place) bool { _, hit := values[p]; return hit })
	}
	if answers == nil {
		answers = ask(ctx, c.client, byFilter(pending))
	}
	for {
		if err := r.settle(ctx, pending, answers); err != nil {
			return nil, err
		}
		if pending = having("BUSY", pending, answers); len(pending) == 0 {
			return r.rows, nil
		}
		wait, left := answers[pending[0]].wait, c.options.Timeout-time.Since(began)
		for _, p := range pending {
			wait = min(wait, answers[p].wait)
		}
		if err := sleep(ctx, min(wait, left)); err != nil || left <= 0 {
			return nil, &TryLaterError{wait, cmp.Or(err, answers[pending[0]].cause)}
		}
		singly := slices.Collect(slices.Chunk(pending, 1))
		answers = ask(ctx, c.client, singly, "waited", time.Since(began).Milliseconds())
	}
}

func having(word string, places []Place, answers map[Place]answer) []Place {
	return slices.DeleteFunc(slices.Clone(places), func(p Place) bool { return answers[p].word != word })
}

// settle acts on every answer but BUSY.
func (r reading[K, V]) settle(ctx context.Context, places []Place, answers map[Place]answer) error {
	if misses := having("MISS", places, answers); len(misses) > 0 { // First: others wait for these.
		if err := r.fill(ctx, misses, answers); err != nil {
			if err := r.keep(ctx, misses, err); err != nil {
				return err
			}
		}
	}
	for _, p := range places {
		switch a := answers[p]; a.word {
		case "HIT":
			if err := r.hit(p, a.payload); err != nil {
				return err
			}
		case "MISS", "BUSY", "NULL", "BLOCKED", "INVALID":
		default:
			return &TryLaterError{a.wait, a.cause}
		}
	}
	return nil
}

// keep serves the values of keys that were only being refreshed, or else gives failure back.
func (r reading[K, V]) keep(ctx context.Context, misses []Place, failure error) error {
	values := peek(ctx, r.client, misses)
	if len(values) < len(misses) {
		return failure
	}
	slog.WarnContext(ctx, "cacheguard: serving cached rows, since their refresh failed", "error", failure)
	return r.hits(values)
}

func (r reading[K, V]) hits(values map[Place]string) error {
	for p, value := range values {
		if err := r.hit(p, value); err != nil {
			return err
		}
	}
	return nil
}

func (r reading[K, V]) hit(p Place, value string) error {
	row, err := r.options.Codec.Decode(value)
	r.found(p, row)
	return err
}

func (r reading[K, V]) found(p Place, row V) {
	for _, id := range r.ids[p] {
		r.rows[id] = row
	}
}

func (r reading[K, V]) fill(ctx context.Context, misses []Place, answers map[Place]answer) error {
	var values map[Place]string // stays nil if the load fails or panics
	defer func() { report(context.WithoutCancel(ctx), r.client, misses, answers, values) }()

	ids := make([]K, len(misses))
	for i, p := range misses {
		ids[i] = r.ids[p][0]
	}
	rows, err := r.load(ctx, ids)
	if err != nil {
		return err
	}
	encoded := make(map[Place]string, len(rows))
	for id, row := range rows {
		if p := r.Place(id); answers[p].word == "MISS" {
			if encoded[p], err = r.options.Codec.Encode(row); err != nil {
				return err
			}
			r.found(p, row)
		}
	}
	values = encoded
	return nil
}

func report(ctx context.Context, client redis.UniversalClient, misses []Place, answers map[Place]answer, values map[Place]string) {
	commands := make([]*redis.Cmd, len(misses))
	for i, p := range misses {
		args := []any{"guard.null", p.Filter, p.Item, p.Key, answers[p].payload}
		if value, found := values[p]; found {
			args = append(args, value)
			args[0] = "guard.set"
		} else if values == nil {
			args[0] = "guard.fail"
		}
		commands[i] = redis.NewCmd(ctx, args...)
	}
	send(ctx, client, commands)
	// A report that is lost costs one lease period, so it must not fail the read.
	if i := slices.IndexFunc(commands, func(c *redis.Cmd) bool { return c.Err() != nil }); i >= 0 {
		slog.WarnContext(ctx, "cacheguard: could not report a load", "error", commands[i].Err())
	}
}
