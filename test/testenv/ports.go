package testenv

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const (
	firstPort = 10_000
	blocks    = 80
	blockSize = 250
)

// Test binaries run side by side. Each holds the first port of a block, and hands out the rest.
var ports struct {
	mu         sync.Mutex
	claim      net.Listener
	base, used int
}

func nextAddr() string {
	ports.mu.Lock()
	defer ports.mu.Unlock()
	for try := 0; ports.claim == nil && try < 10*blocks; try++ {
		ports.base = firstPort + rand.IntN(blocks)*blockSize
		ports.claim, _ = new(net.ListenConfig).Listen(context.Background(), "tcp", loopback(ports.base))
	}
	ports.used++
	return loopback(ports.base + 1 + ports.used%(blockSize-1))
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
