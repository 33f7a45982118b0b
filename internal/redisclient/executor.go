package redisclient

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// Executor sends commands. It is a redis.Scripter, so Script.Run and redis_rate accept it. Every
// context given to it should have a deadline.
type Executor struct {
	// send returns an error if it did not wait for the result of cmd, which go-redis may still write to.
	send    func(ctx context.Context, cmd *redis.Cmd) error
	observe func(duration time.Duration, failed bool)
}

// Do runs one command. Its arguments must not be changed afterwards, even if it timed out.
func (e Executor) Do(ctx context.Context, args ...any) *redis.Cmd {
	start := time.Now()
	cmd := redis.NewCmd(ctx, args...)
	if err := e.send(ctx, cmd); err != nil {
		cmd = redis.NewCmdResult(nil, err)
	}
	err := cmd.Err()
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		cmd.SetErr(redis.ErrNoScript)
		err = nil
	}
	if e.observe != nil && !errors.Is(err, ErrDown) {
		e.observe(time.Since(start), err != nil && !errors.Is(err, redis.Nil) && !errors.Is(err, context.Canceled))
	}
	return cmd
}

func (e Executor) runScript(ctx context.Context, command, script string, keys []string, args []any) *redis.Cmd {
	commandArgs := append(make([]any, 0, 3+len(keys)+len(args)), command, script, len(keys))
	for _, key := range keys {
		commandArgs = append(commandArgs, key)
	}
	return e.Do(ctx, append(commandArgs, args...)...)
}

// Eval runs EVAL.
func (e Executor) Eval(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	return e.runScript(ctx, "eval", script, keys, args)
}

// EvalSha runs EVALSHA.
func (e Executor) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	return e.runScript(ctx, "evalsha", sha, keys, args)
}

// EvalRO runs EVAL, so that a cluster client never sends it to a replica.
func (e Executor) EvalRO(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	return e.Eval(ctx, script, keys, args...)
}

// EvalShaRO runs EVALSHA, for the same reason as EvalRO.
func (e Executor) EvalShaRO(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	return e.EvalSha(ctx, sha, keys, args...)
}

// ScriptExists runs SCRIPT EXISTS.
func (e Executor) ScriptExists(ctx context.Context, hashes ...string) *redis.BoolSliceCmd {
	return redis.NewBoolSliceResult(e.Do(ctx, buildArgs(hashes, "script", "exists")...).BoolSlice())
}

// ScriptLoad runs SCRIPT LOAD.
func (e Executor) ScriptLoad(ctx context.Context, script string) *redis.StringCmd {
	return redis.NewStringResult(e.Do(ctx, "script", "load", script).Text())
}

// Del runs DEL.
func (e Executor) Del(ctx context.Context, keys ...string) *redis.IntCmd {
	return redis.NewIntResult(e.Do(ctx, buildArgs(keys, "del")...).Int64())
}

func buildArgs(values []string, command ...any) []any {
	for _, v := range values {
		command = append(command, v)
	}
	return command
}
