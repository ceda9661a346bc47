// Package cacheguard reads and writes through the cacheguard Redis module, on go-redis.
package cacheguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Options are the choices for one table. The zero value gives the defaults.
type Options[V any] struct {
	// Shards is the number of shards, or 0.
	Shards uint16
	// Key is the cache key. The default is "{filter}:{item}".
	Key string
	// Lower lower-cases ids, as :lower does in pbf.
	Lower bool
	// Codec stores rows. The default is [JSON].
	Codec Codec[V]
	// Timeout bounds the wait for another loader, or for a slot to move. The default is 1 s.
	Timeout time.Duration
	// Replica is asked for hits first. It may lag behind an invalidation.
	Replica redis.UniversalClient
}

// Cache holds the cached rows of one table. It is safe for concurrent use.
type Cache[K ID, V any] struct {
	client  redis.UniversalClient
	options Options[V]
	filters []filter
}

// New makes the cache of table, which is the filter's name as given to pbf.
func New[K ID, V any](client redis.UniversalClient, table string, options Options[V]) (*Cache[K, V], error) {
	options.Key = cmp.Or(options.Key, "{filter}:{item}")
	options.Timeout = cmp.Or(options.Timeout, time.Second)
	if options.Codec == nil {
		options.Codec = JSON[V]{}
	}
	switch {
	case table == "":
		return nil, errors.New("cacheguard: table must not be empty")
	case !strings.Contains(options.Key, "{item}"):
		return nil, fmt.Errorf("cacheguard: Key must contain {item}, and %q does not", options.Key)
	case options.Timeout < 0:
		return nil, fmt.Errorf("cacheguard: Timeout must not be negative, and is %v", options.Timeout)
	}
	return &Cache[K, V]{client, options, filtersOf(table, options.Shards, options.Key)}, nil
}

// Insert is called in place of the commit of an INSERT. If commit is never called, roll back.
func (c *Cache[K, V]) Insert(ctx context.Context, id K, commit func() error) error {
	if err := c.Announce(ctx, id); err != nil {
		return err
	}
	// A commit whose reply was lost has still happened.
	return errors.Join(commit(), c.Add(ctx, id))
}

// Announce puts id into the filter. Call it before an INSERT commits, and roll back on an error.
func (c *Cache[K, V]) Announce(ctx context.Context, id K) error {
	p := c.Place(id)
	return c.write(ctx, "pbf.add", p.Filter, p.Item)
}

// Add puts id into the filter and drops what is cached. Call it after an INSERT has committed.
// The commit cannot be taken back, so Add goes on even if ctx is done.
func (c *Cache[K, V]) Add(ctx context.Context, id K) error {
	p := c.Place(id)
	return c.write(context.WithoutCancel(ctx), "guard.add", p.Filter, p.Item, p.Key)
}

// Invalidate drops what is cached. Call it after an UPDATE or DELETE has committed. It goes on
// even if ctx is done.
func (c *Cache[K, V]) Invalidate(ctx context.Context, id K) error {
	return c.write(context.WithoutCancel(ctx), "del", c.Place(id).Key)
}

// Retire is Invalidate, and also takes id out of the filter. Call it only if id is never used again.
func (c *Cache[K, V]) Retire(ctx context.Context, id K) error {
	if err := c.Invalidate(ctx, id); err != nil {
		return err
	}
	p := c.Place(id)
	return c.write(context.WithoutCancel(ctx), "pbf.del", p.Filter, p.Item)
}

func (c *Cache[K, V]) write(ctx context.Context, args ...any) error {
	deadline := time.Now().Add(c.options.Timeout)
	for {
		err := c.client.Do(ctx, args...).Err()
		if !isMoving(err) || time.Now().After(deadline) {
			return err
		}
		if err := sleep(ctx, movingWait); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
