package source

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

// LookupFunc returns those of ids that exist.
type LookupFunc func(ctx context.Context, ids []string) ([]string, error)

// NewFuncSpec describes a source that the application implements. lookup may be nil.
func NewFuncSpec(scan ScanFunc, lookup LookupFunc) Spec {
	if scan == nil {
		return Spec{Err: setting.Errorf("Source", "it is Func(nil); pass a function that lists the IDs")}
	}
	return Spec{Open: func(_ context.Context, res *middleware.Resource) (*Reader, error) {
		reader := &Reader{Identity: identifyFunc(scan), Scan: func(ctx context.Context, yield func(string) bool) error {
			return runScanFunc(ctx, res, scan, yield)
		}}
		if lookup != nil {
			reader.Lookup = func(ctx context.Context, ids []string) (map[string]string, error) {
				return runLookupFunc(ctx, res, lookup, ids)
			}
		}
		return reader, nil
	}}
}

func runLookupFunc(ctx context.Context, res *middleware.Resource, lookup LookupFunc, ids []string) (_ map[string]string, err error) {
	defer recoverPanic(&err)
	existing, err := lookup(ctx, slices.Clone(ids))
	if err = cmp.Or(err, context.Cause(ctx)); err != nil { // lookup may have returned early with no error
		return nil, fmt.Errorf("the source's lookup function: %w", err)
	}
	found := make(map[string]string, len(existing))
	for _, raw := range existing {
		// An ID that was not requested may be another form of one that was, which would then be a false 404.
		id, err := res.Canonical(raw)
		if err != nil || !slices.Contains(ids, id) {
			return nil, fmt.Errorf("the source's lookup function returned %.80q, which is not one of its ids", raw)
		}
		found[id] = id
	}
	return found, nil
}

// identifyFunc returns the program's path and the source position of scan.
func identifyFunc(scan ScanFunc) string {
	program := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		program = info.Path
	}
	entry := reflect.ValueOf(scan).Pointer()
	file, line := runtime.FuncForPC(entry).FileLine(entry)
	return fmt.Sprintf("func %s %s:%d", program, path.Base(file), line)
}

// recoverPanic turns a panic into an error: the application cannot recover on the gate's goroutine.
func recoverPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the source function panicked: %v", cause)
	}
}

func runScanFunc(ctx context.Context, res *middleware.Resource, scan ScanFunc, yield func(string) bool) (err error) {
	defer recoverPanic(&err)
	validator, isStopped := rowValidator{res: res}, false
	err = scan(ctx, func(raw string) bool {
		if id, ok := validator.canonicalizeID(raw); ok && !isStopped {
			isStopped = !yield(id)
		}
		return !isStopped
	})
	switch {
	case isStopped:
		return nil
	case err == nil && ctx.Err() != nil:
		return context.Cause(ctx) // scan may have returned early with no error
	case err == nil:
		err = validator.checkCounts()
	}
	if err != nil {
		return fmt.Errorf("the source function: %w", err)
	}
	return nil
}
