package testenv

import (
	"flag"
	"runtime"
	"strconv"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"
)

// Main runs a package's tests without log output, and fails if they leak a goroutine.
func Main(m *testing.M, options ...goleak.Option) {
	// Most parallel tests wait for a lease or a server, so the default of one per core is too low.
	// An explicit -parallel is parsed later and overrides this.
	if parallel := flag.Lookup("test.parallel"); parallel.Value.String() == parallel.DefValue {
		_ = parallel.Value.Set(strconv.Itoa(max(runtime.GOMAXPROCS(0), 12)))
	}
	gin.SetMode(gin.TestMode)
	logging.Disable()
	// go-redis keeps these for up to a second after its client is closed.
	goleak.VerifyTestMain(m, append(options,
		goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"),
		goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).dialConn"),
	)...)
}
