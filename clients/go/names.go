package cacheguard

import (
	"fmt"
	"hash/crc32"
	"reflect"
	"strconv"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// ID is a type of id with one sure spelling: text, an integer in decimal, or a UUID in lower
// case. A String method of the type is not used.
type ID interface {
	~string | ~int | ~int16 | ~int32 | ~int64 | ~uint | ~uint16 | ~uint32 | ~uint64 | ~[16]byte
}

// Place holds the names that every guard command takes.
type Place struct{ Filter, Item, Key string }

// ShardOf gives the shard that item belongs to, as the module and pbf compute it.
func ShardOf(item string, shards uint16) uint16 {
	return uint16(crc32.ChecksumIEEE([]byte(item)) % uint32(shards))
}

type filter struct {
	name       string
	aroundItem []string // the key's template, split at {item}
}

func filtersOf(table string, shards uint16, key string) []filter {
	filters := make([]filter, max(shards, 1))
	for shard := range filters {
		f := filter{table, strings.Split(key, "{item}")}
		if shards > 0 {
			f.name = fmt.Sprintf("{%s:%d}", table, shard)
		}
		for i, part := range f.aroundItem {
			f.aroundItem[i] = strings.ReplaceAll(part, "{filter}", f.name)
		}
		filters[shard] = f
	}
	return filters
}

// Place spells id as pbf does.
func (c *Cache[K, V]) Place(id K) Place {
	item, f := c.item(id), c.filters[0]
	if c.options.Shards > 0 {
		f = c.filters[ShardOf(item, c.options.Shards)]
	}
	return Place{f.name, item, strings.Join(f.aroundItem, item)}
}

func (c *Cache[K, V]) item(id K) string {
	switch v := reflect.ValueOf(id); {
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10)
	case v.Kind() == reflect.Array:
		var b [16]byte
		reflect.Copy(reflect.ValueOf(b[:]), v)
		return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
	case c.options.Lower:
		// strings.ToLower differs for a final sigma and for İ.
		return cases.Lower(language.Und).String(v.String())
	default:
		return v.String()
	}
}
