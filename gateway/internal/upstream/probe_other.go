//go:build !unix

package upstream

import "syscall"

// Without a non-blocking read, every server is reached through net/http.
const canProbeSockets = false

func isSocketIdle(syscall.RawConn) bool { return false }
