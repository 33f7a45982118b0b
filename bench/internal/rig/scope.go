// Package rig starts a contender with everything that it needs, and measures it.
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
)

// Scope owns processes and files, and gives them up when it ends. It is as much of a testing.TB as
// package testenv needs, so that the harness starts its servers as the tests do.
type Scope struct {
	testing.TB
	ctx      context.Context
	cleanups []func()
}

type failure struct{ error }

// Within runs f in a new scope, and returns what f passed to Fatal.
func Within(ctx context.Context, f func(*Scope)) (err error) {
	defer func() {
		if p := recover(); p != nil {
			failed, ok := p.(failure)
			if !ok {
				panic(p)
			}
			err = failed.error
		}
	}()
	s := &Scope{ctx: ctx}
	defer func() {
		for _, cleanup := range s.cleanups {
			defer cleanup()
		}
	}()
	f(s)
	return nil
}

// Context ends when the user interrupts the harness.
func (s *Scope) Context() context.Context { return s.ctx }

// Cleanup runs f when the scope ends, last first.
func (s *Scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

// Helper does nothing.
func (s *Scope) Helper() {}

// Fatal ends the scope.
func (s *Scope) Fatal(args ...any) { panic(failure{errors.New(fmt.Sprint(args...))}) }

// Fatalf ends the scope.
func (s *Scope) Fatalf(format string, args ...any) { s.Fatal(fmt.Sprintf(format, args...)) }

// Skipf ends the scope: a missing program is a failure here.
func (s *Scope) Skipf(format string, args ...any) { s.Fatalf(format, args...) }

// Must ends the scope if err is not nil.
func (s *Scope) Must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Try runs f, and returns what it passed to Fatal. What f starts still belongs to s.
func (s *Scope) Try(f func()) error { return Within(s.ctx, func(*Scope) { f() }) }

// TempDir returns a directory that is removed when the scope ends.
func (s *Scope) TempDir() string { return s.tempDirIn("") }

func (s *Scope) tempDirIn(parent string) string {
	dir, err := os.MkdirTemp(parent, "sluice-bench-")
	s.Must(err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
