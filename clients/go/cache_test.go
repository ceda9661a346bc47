package cacheguard_test

// What the shared scenario cannot reach: Go's types, contexts and panics. These tests need a
// server with the module at REDIS_URL, which `make test-clients` starts.

import (
	"context"
	"errors"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"cacheguard"
	"github.com/redis/go-redis/v9"
)

func open[K cacheguard.ID, V any](t *testing.T, options cacheguard.Options[V]) (*cacheguard.Cache[K, V], *redis.Client) {
	address, err := redis.ParseURL(os.Getenv("REDIS_URL"))
	must(t, err)
	client := redis.NewClient(address)
	t.Cleanup(func() { client.Close() })
	must(t, client.FlushAll(t.Context()).Err())
	must(t, client.Do(t.Context(), "PBF.RESERVE", "t", 0.01, 100).Err())
	must(t, client.Do(t.Context(), "GUARD.CONFIG", "t", "lease-ms", 600_000).Err())
	options.Timeout = 30 * time.Second
	cache, err := cacheguard.New[K](client, "t", options)
	must(t, err)
	return cache, client
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectRow[K cacheguard.ID, V comparable](t *testing.T, cache *cacheguard.Cache[K, V], id K, inDatabase, want V) {
	t.Helper()
	row, found, err := cache.Get(t.Context(), id, func(context.Context, K) (V, bool, error) { return inDatabase, true, nil })
	if row != want || !found || err != nil {
		t.Fatalf("got %v, %v, %v; want %v", row, found, err, want)
	}
}

func expectKey[K cacheguard.ID](t *testing.T, id K, want string) {
	t.Helper()
	cache, _ := open[K](t, cacheguard.Options[int]{})
	if key := cache.Place(id).Key; key != want {
		t.Errorf("got %s, want %s", key, want)
	}
}

func TestIDsAreSpelledAsPbfSpellsThem(t *testing.T) {
	type uuid [16]byte
	expectKey(t, -7, "t:-7")
	expectKey(t, uint64(1<<64-1), "t:18446744073709551615")
	expectKey(t, time.March, "t:3")
	expectKey(t, uuid{0: 0xAB, 4: 1, 6: 2, 8: 3, 15: 4}, "t:ab000000-0100-0200-0300-000000000004")
}

func TestABadOptionIsNamed(t *testing.T) {
	for name, options := range map[string]cacheguard.Options[int]{"Key": {Key: "k"}, "Timeout": {Timeout: -1}} {
		if _, err := cacheguard.New[int](nil, "t", options); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRowsAreMatchedByTheirItem(t *testing.T) {
	type user struct{ Name string }
	cache, _ := open[string](t, cacheguard.Options[user]{Lower: true})
	rows, err := cache.GetMany(t.Context(), []string{"ADA", "ada", "x"}, func(context.Context, []string) (map[string]user, error) {
		return map[string]user{"Ada": {"Ada"}, "unasked": {}}, nil
	})
	if err != nil || !maps.Equal(rows, map[string]user{"ADA": {"Ada"}, "ada": {"Ada"}}) {
		t.Fatal(rows, err)
	}
	expectRow(t, cache, "aDa", user{}, user{"Ada"})
}

func TestALoadThatPanicsOrIsCancelledFreesItsKey(t *testing.T) {
	cache, _ := open[int](t, cacheguard.Options[string]{Codec: cacheguard.Raw[string]{}})
	func() {
		defer func() { _ = recover() }()
		cache.Get(t.Context(), 1, func(context.Context, int) (string, bool, error) { panic("bug") })
		t.Error("the panic was swallowed")
	}()
	ctx, cancel := context.WithCancel(t.Context())
	_, _, err := cache.Get(ctx, 1, func(ctx context.Context, _ int) (string, bool, error) {
		cancel()
		return "", false, ctx.Err()
	})
	if err != context.Canceled {
		t.Fatal(err)
	}
	expectRow(t, cache, 1, "\xff\x00", "\xff\x00")
	expectRow(t, cache, 1, "", "\xff\x00")
}

func TestAContextEndsAWaitButNotAnInvalidation(t *testing.T) {
	cache, client := open[int](t, cacheguard.Options[string]{})
	must(t, client.Do(t.Context(), "GUARD.GET", "t", 1, "t:1").Err())
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, _, err := cache.Get(ctx, 1, nil)
	if _, later := errors.AsType[*cacheguard.TryLaterError](err); !later || !errors.Is(err, context.DeadlineExceeded) {
		t.Fatal(err)
	}
	must(t, cache.Invalidate(ctx, 1))
	expectRow(t, cache, 1, "new", "new")
}
