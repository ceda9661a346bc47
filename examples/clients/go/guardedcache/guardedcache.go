// Package guardedcache reads and writes one table through cacheguard, with redigo.
package guardedcache

import (
	"context"
	"fmt"
	"hash/crc32"
	"log"
	"time"

	"github.com/gomodule/redigo/redis"
)

// TryLater means that nothing is known about the row. Answer 503, never 404.
type TryLater struct{ Wait time.Duration }

func (e TryLater) Error() string { return fmt.Sprint("try again in ", e.Wait) }

// Load queries the SQL primary.
type Load func() (row []byte, found bool, err error)

// ShardOf gives the shard that item belongs to, as the module and pbf compute it.
func ShardOf(item string, shards uint32) uint32 {
	return crc32.ChecksumIEEE([]byte(item)) % shards
}

// Cache keeps rows at table:id, or at {table:shard}:id when Shards is not 0.
type Cache struct {
	Pool   *redis.Pool
	Table  string
	Shards uint32
}

// Read gives the row and whether it exists. It waits for another loader until ctx is done.
func (c Cache) Read(ctx context.Context, item string, load Load) ([]byte, bool, error) {
	for {
		answer, err := redis.Values(c.guard("GET", item))
		if err != nil {
			return nil, false, err
		}
		switch answer[0] {
		case "HIT":
			return answer[1].([]byte), true, nil
		case "NULL", "BLOCKED", "INVALID":
			return nil, false, nil
		case "MISS":
			return c.fill(item, answer[1].([]byte), load)
		}
		wait := time.Duration(answer[1].(int64)) * time.Millisecond
		if answer[0] != "BUSY" { // SHED
			return nil, false, TryLater{wait}
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, false, TryLater{wait}
		}
	}
}

// Insert is called between INSERT and COMMIT. If commit is never called, roll back.
func (c Cache) Insert(item string, commit func() error) error {
	if _, err := c.do("PBF.ADD", c.filter(item), item); err != nil {
		return err
	}
	commitErr := commit()
	// Also after an error: a commit whose reply was lost has still happened.
	if _, err := c.guard("ADD", item); err != nil {
		return err
	}
	return commitErr
}

// Invalidate is called after an UPDATE or DELETE has committed.
func (c Cache) Invalidate(item string) error {
	_, err := c.do("DEL", c.key(item))
	return err
}

// Retire is called after a DELETE has committed, if the id is never used again.
func (c Cache) Retire(item string) error {
	if err := c.Invalidate(item); err != nil {
		return err
	}
	_, err := c.do("PBF.DEL", c.filter(item), item)
	return err
}

func (c Cache) fill(item string, token []byte, load Load) ([]byte, bool, error) {
	row, found, err := load()
	var lost error
	switch {
	case err != nil:
		_, lost = c.guard("FAIL", item, token)
	case found:
		_, lost = c.guard("SET", item, token, row)
	default:
		_, lost = c.guard("NULL", item, token)
	}
	if lost != nil { // This costs one lease period, so it must not fail the read.
		log.Print("cacheguard: ", lost)
	}
	return row, found, err
}

func (c Cache) filter(item string) string {
	if c.Shards == 0 {
		return c.Table
	}
	return fmt.Sprintf("{%s:%d}", c.Table, ShardOf(item, c.Shards))
}

func (c Cache) key(item string) string { return c.filter(item) + ":" + item }

func (c Cache) guard(verb, item string, args ...any) (any, error) {
	return c.do("GUARD."+verb, append([]any{c.filter(item), item, c.key(item)}, args...)...)
}

func (c Cache) do(command string, args ...any) (any, error) {
	conn := c.Pool.Get()
	defer conn.Close()
	return conn.Do(command, args...)
}
