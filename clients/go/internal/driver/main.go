// The driver puts the library under the shared scenario; see clients/README.md.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"cacheguard"
	"github.com/redis/go-redis/v9"
)

type cache = cacheguard.Cache[string, string]

var (
	ctx      = context.Background()
	protocol = number(os.Args[2])
	topology = os.Args[3]
	primary  = connect(os.Args[4])
	table    = os.Args[5]
	defaults = cacheguard.Options[string]{
		Shards:  uint16(number(os.Args[6])),
		Codec:   cacheguard.Raw[string]{},
		Replica: connect(os.Args[7]),
	}
	caches sync.Map // by timeout
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func number(text string) int { return must(strconv.Atoi(text)) }

func connect(port string) redis.UniversalClient {
	if port == "0" {
		return nil
	}
	options := redis.UniversalOptions{Addrs: []string{"127.0.0.1:" + port}, Protocol: protocol}
	options.ReadTimeout = 30 * time.Second // The machine may be busy.
	options.IsClusterMode = topology == "cluster"
	if topology == "sentinel" {
		options.MasterName = "mymaster"
	}
	return redis.NewUniversalClient(&options)
}

func cacheFor(ms string) *cache {
	options := defaults
	options.Timeout = time.Duration(number(ms)) * time.Millisecond
	kept, _ := caches.LoadOrStore(ms, must(cacheguard.New[string](primary, table, options)))
	return kept.(*cache)
}

type call struct {
	number  string
	answers chan []string
}

func (c call) say(words ...string) { fmt.Println(c.number, strings.Join(words, " ")) }

func (c call) ask(question ...string) (map[string]string, error) {
	c.say(question...)
	answer := <-c.answers
	if answer[0] == "fail" {
		return nil, errors.New("the database is down")
	}
	rows := map[string]string{}
	for _, pair := range answer[1:] {
		id, row, _ := strings.Cut(pair, "=")
		rows[id] = row
	}
	return rows, nil
}

func (c call) load(_ context.Context, id string) (string, bool, error) {
	rows, err := c.ask("load", id)
	row, found := rows[id]
	return row, found, err
}

func (c call) loadMany(_ context.Context, ids []string) (map[string]string, error) {
	return c.ask(append([]string{"load"}, ids...)...)
}

func (c call) run(verb, option string, ids []string) (outcome string, err error) {
	switch verb {
	case "shard":
		return fmt.Sprint(cacheguard.ShardOf(ids[0], uint16(number(option)))), nil
	case "key":
		options := defaults
		options.Key, options.Lower = option, true
		return must(cacheguard.New[string](primary, table, options)).Place(ids[0]).Key, nil
	case "get":
		row, found, err := cacheFor(option).Get(ctx, ids[0], c.load)
		if !found {
			return "found", err
		}
		return "found " + ids[0] + "=" + row, err
	case "get_many":
		rows, err := cacheFor(option).GetMany(ctx, ids, c.loadMany)
		for id, row := range rows {
			outcome += " " + id + "=" + row
		}
		return "found" + outcome, err
	case "insert":
		err = cacheFor(option).Insert(ctx, ids[0], func() error { _, err := c.ask("commit"); return err })
	case "announce":
		err = cacheFor(option).Announce(ctx, ids[0])
	case "add":
		err = cacheFor(option).Add(ctx, ids[0])
	case "invalidate":
		err = cacheFor(option).Invalidate(ctx, ids[0])
	case "retire":
		err = cacheFor(option).Retire(ctx, ids[0])
	case "hits":
		for users, left := cacheFor("1000"), number(option); left > 0 && err == nil; left-- {
			_, _, err = users.Get(ctx, ids[0], c.load)
		}
	case "gets":
		for left := number(option); left > 0 && err == nil; left-- {
			err = primary.Get(ctx, ids[0]).Err()
		}
	default:
		err = fmt.Errorf("no such call: %s", verb)
	}
	return "done", err
}

func (c call) serve(words []string) {
	outcome, err := c.run(words[0], words[1], words[2:])
	if _, later := errors.AsType[*cacheguard.TryLaterError](err); later {
		outcome = "later " + err.Error()
	} else if err != nil {
		outcome = "error " + err.Error()
	}
	c.say(strings.ReplaceAll(outcome, "\n", " "))
}

func main() {
	calls := map[string]call{}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Split(lines.Text(), " ")
		if c, begun := calls[words[0]]; begun {
			c.answers <- words[1:]
		} else {
			c = call{words[0], make(chan []string, 1)}
			calls[c.number] = c
			go c.serve(words[1:])
		}
	}
}
