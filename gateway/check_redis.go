package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/gateway/internal/dial"
	"github.com/sluice/sluice/internal/logkeys"
)

// listDeniedCommands returns those of ARGV that the user's ACL denies. Each is a command with sample
// arguments, in which K stands for KEYS[1]. None is executed.
var listDeniedCommands = redis.NewScript(`
local denied = {}
if redis.pcall('TIME').err then denied[1] = 'TIME' end
for _, sample in ipairs(redis.acl_check_cmd and ARGV or {}) do
  local words = {}
  for word in string.gmatch(sample, '%S+') do words[#words + 1] = word == 'K' and KEYS[1] or word end
  local exists, allowed = pcall(redis.acl_check_cmd, unpack(words))
  if not (exists and allowed) then denied[#denied + 1] = words[1] end
end
return denied`)

// requiredCommands has a read and a write from each ACL category that the layers use.
var requiredCommands = []any{
	"EVALSHA 0 1 K", "EVAL 0 1 K", "GET K", "SET K 0", "HMGET K 0", "HSET K 0 0", "ZCARD K", "ZADD K 0 0",
	"XRANGE K - +", "XADD K * 0 0", "EXISTS K", "PEXPIRE K 0", "DEL K",
}

// checkRedis reports why the layers could not use the file's Redis. It writes nothing.
func checkRedis(ctx context.Context, f *config.File) (string, error) {
	client, err := dial.Redis(f.Redis, f.Resolve("."))
	if err != nil {
		return "", err
	}
	defer func() { _ = client.Close() }()
	if err := client.Ping(ctx).Err(); err != nil {
		return "", err
	}
	if single, ok := client.(*redis.Client); ok {
		// No ACL can deny HELLO. A proxy that lacks it leaves both fields empty.
		hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
		_ = single.Process(ctx, hello)
		switch server := hello.Val(); {
		case server["mode"] == "cluster":
			return "", errors.New("the server is a cluster node; start the URL with redis+cluster://")
		case server["mode"] == "sentinel":
			return "", errors.New("the server is a sentinel; write redis+sentinel://host:26379?master_name=mymaster")
		case server["role"] == "replica":
			return "", errors.New("the server is a replica, which cannot take writes; name its primary, or use Sentinel")
		}
	}
	prefix := cmp.Or(f.Prefix, "sluice")
	denied, err := listDeniedCommands.Eval(ctx, client, []string{logkeys.For(prefix, "check").Named("check")}, requiredCommands...).StringSlice()
	if err != nil {
		return "", fmt.Errorf("EVAL failed; the user needs +@scripting and the keys ~%s:*: %w", prefix, err)
	}
	if len(denied) > 0 {
		return "", fmt.Errorf("the user may not run %s on the keys %s:*; change its ACL", strings.Join(denied, ", "), prefix)
	}
	return "responds, and allows scripts and writes", nil
}
