package cacheguard

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	movingWait  = 20 * time.Millisecond
	failureWait = time.Second
)

// answer is what the guard said of one item. A failure is a SHED with a cause.
type answer struct {
	word    string
	payload string // a value or a token
	wait    time.Duration
	cause   error
}

func parse(reply any) answer {
	if err, failed := reply.(error); failed {
		return answer{word: "SHED", wait: failureWait, cause: err}
	}
	pair := reply.([]any)
	payload, _ := pair[1].(string)
	ms, _ := pair[1].(int64)
	return answer{word: pair[0].(string), payload: payload, wait: time.Duration(ms) * time.Millisecond}
}

// While a slot moves, the cluster client goes round these for a while, and then gives the last.
func isMoving(err error) bool {
	return hasCode(err, "TRYAGAIN", "ASK", "MOVED")
}

func hasCode(err error, codes ...string) bool {
	return slices.ContainsFunc(codes, func(code string) bool { return redis.HasErrorPrefix(err, code) })
}

// ask gives an answer for each place. A group shares a filter. Only a group of one takes options.
func ask(ctx context.Context, client redis.UniversalClient, groups [][]Place, options ...any) map[Place]answer {
	commands := make([]*redis.Cmd, len(groups))
	for i, group := range groups {
		args := []any{"guard.mget", group[0].Filter}
		if len(group) == 1 {
			args[0] = "guard.get"
		}
		for _, p := range group {
			args = append(args, p.Item, p.Key)
		}
		commands[i] = redis.NewCmd(ctx, append(args, options...)...)
	}
	send(ctx, client, commands)
	answers := map[Place]answer{}
	for i, group := range groups {
		collect(ctx, client, group, commands[i], answers)
	}
	return answers
}

// collect adds to answers what a guard command said of group, or what stands in after a failure.
func collect(ctx context.Context, client redis.UniversalClient, group []Place, command *redis.Cmd, answers map[Place]answer) {
	replies, err := command.Slice()
	var values map[Place]string
	if hasCode(err, "MISCONF", "NOREPLICAS") {
		values = peek(ctx, client, group)
	}
	for i, p := range group {
		switch value, cached := values[p]; {
		case cached:
			answers[p] = answer{word: "HIT", payload: value}
		case isMoving(err):
			answers[p] = answer{word: "BUSY", wait: movingWait, cause: err}
		case err != nil:
			answers[p] = parse(err)
		case len(group) == 1:
			answers[p] = parse(replies)
		default:
			answers[p] = parse(replies[i])
		}
	}
}

// peek gives the values that plain MGET finds.
func peek(ctx context.Context, client redis.UniversalClient, places []Place) map[Place]string {
	groups := byFilter(places)
	commands := make([]*redis.Cmd, len(groups))
	for i, group := range groups {
		args := []any{"mget"}
		for _, p := range group {
			args = append(args, p.Key)
		}
		commands[i] = redis.NewCmd(ctx, args...)
	}
	send(ctx, client, commands)
	values := map[Place]string{}
	for i, group := range groups {
		replies, _ := commands[i].Slice() // A failure is no hit.
		for j, reply := range replies {
			if value, ok := reply.(string); ok {
				values[group[j]] = value
			}
		}
	}
	return values
}

// send pipelines commands. Each then holds its reply or its error.
func send(ctx context.Context, client redis.UniversalClient, commands []*redis.Cmd) {
	if len(commands) == 1 {
		_ = client.Process(ctx, commands[0])
		return
	}
	pipeline := client.Pipeline()
	for _, command := range commands {
		_ = pipeline.Process(ctx, command)
	}
	_, _ = pipeline.Exec(ctx)
}

func byFilter(places []Place) (groups [][]Place) {
	index := map[string]int{}
	for _, p := range places {
		i, seen := index[p.Filter]
		if !seen {
			i, index[p.Filter] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], p)
	}
	return groups
}
