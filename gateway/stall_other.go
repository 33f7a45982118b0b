//go:build !linux

package gateway

import "time"

func limitStall(uintptr, time.Duration) {}
