package gateway

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"syscall"

	"github.com/sluice/sluice/gateway/config"
)

// endpoint reads "host:port" or "unix:path".
func endpoint(address string) (network, at string, err error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok && path != "" {
		return "unix", strings.TrimPrefix(path, "//"), nil
	}
	_, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "", "", errors.New(`write host:port, such as 127.0.0.1:8080, or ":8080" for every interface`)
	}
	return "tcp", address, nil
}

// listen opens one of f's addresses. A client that takes none of what it is sent for the stall
// timeout is dropped.
func listen(ctx context.Context, f *config.File, address string) (net.Listener, error) {
	network, at, err := endpoint(address)
	if err != nil {
		return nil, err
	}
	if network == "unix" {
		if !strings.HasPrefix(at, "@") { // an abstract socket has no path
			at = f.Resolve(at)
		}
		return listenUnix(ctx, at, stallOf(f))
	}
	var options net.ListenConfig
	options.SetMultipathTCP(false) // it does not take the timeout
	options.Control = func(_, _ string, conn syscall.RawConn) error {
		return conn.Control(func(fd uintptr) { limitStall(fd, stallOf(f)) })
	}
	return options.Listen(ctx, network, at)
}
