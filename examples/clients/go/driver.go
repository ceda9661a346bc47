// Puts the example under the shared scenario; see tests/examples/clients.rs.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"./guardedcache"
	"github.com/gomodule/redigo/redis"
)

var lines = bufio.NewScanner(os.Stdin)

func ask(question string) ([]byte, bool, error) {
	fmt.Println(question)
	if !lines.Scan() || lines.Text() == "fail" {
		return nil, false, errors.New("the database is down")
	}
	return []byte(lines.Text()), lines.Text() != "none", nil
}

func run(cache guardedcache.Cache, verb, item string, number int) (string, error) {
	switch verb {
	case "read":
		ctx, cancel := context.WithTimeout(context.Background(), time.Duration(number)*time.Millisecond)
		defer cancel()
		row, found, err := cache.Read(ctx, item, func() ([]byte, bool, error) { return ask("load") })
		if !found {
			return "absent", err
		}
		return "found " + string(row), err
	case "shard":
		return fmt.Sprint(guardedcache.ShardOf(item, uint32(number))), nil
	case "insert":
		return "done", cache.Insert(item, func() error { _, _, err := ask("commit"); return err })
	case "invalidate":
		return "done", cache.Invalidate(item)
	default:
		return "done", cache.Retire(item)
	}
}

func main() {
	dial := func() (redis.Conn, error) { return redis.Dial("tcp", "127.0.0.1:"+os.Args[1]) }
	shards, _ := strconv.Atoi(os.Args[3])
	pool := &redis.Pool{Dial: dial, MaxIdle: 1}
	cache := guardedcache.Cache{Pool: pool, Table: "users", Shards: uint32(shards)}
	for lines.Scan() {
		words := strings.Split(lines.Text(), " ")
		number, _ := strconv.Atoi(words[2])
		outcome, err := run(cache, words[0], words[1], number)
		if errors.As(err, &guardedcache.TryLater{}) {
			outcome = "later"
		} else if err != nil {
			outcome = "error " + err.Error()
		}
		fmt.Println(outcome)
	}
}
