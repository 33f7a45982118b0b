package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sluice/sluice/bloomgate/internal/idfile"
	"github.com/sluice/sluice/bloomgate/internal/wake"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

// fileDebounce is how long a file must be unmodified before it is read.
const fileDebounce = 250 * time.Millisecond

func readList(r io.Reader, res *middleware.Resource, column string, yield func(string) bool) error {
	format := idfile.Format{Column: column, Canonical: res.Canonical}
	if res.IDRule().Pattern != "" {
		format.MatchesPattern = func(raw string) bool {
			_, err := res.Parse(raw)
			return err == nil
		}
	}
	return idfile.Read(r, format, yield)
}

// NewFileSpec describes the list at path. column is empty for one ID a line.
func NewFileSpec(path, column string) Spec {
	if path == "" {
		return Spec{Err: setting.Errorf("Source", "the File has no path; name a file with one ID a line")}
	}
	return Spec{IsList: true, WatchPath: path, Open: func(_ context.Context, res *middleware.Resource) (*Reader, error) {
		return &Reader{Scan: func(ctx context.Context, yield func(string) bool) error {
			return scanFile(ctx, res, path, column, yield)
		}}, nil
	}}
}

func scanFile(ctx context.Context, res *middleware.Resource, path, column string, yield func(string) bool) error {
	before, err := waitUntilStable(ctx, path)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	err = readList(file, res, column, yield)
	if after, _ := file.Stat(); !isSameVersion(before, after) {
		err = errors.New("file modified during the read: write a new file and rename it to this path")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// waitUntilStable waits until the file has been unmodified for fileDebounce.
func waitUntilStable(ctx context.Context, path string) (os.FileInfo, error) {
	const maxAttempts = 40
	var previous os.FileInfo
	for range maxAttempts {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return nil, err
		case !info.Mode().IsRegular():
			return nil, fmt.Errorf("%s is not a regular file", path)
		case time.Since(info.ModTime()) > fileDebounce || isSameVersion(previous, info):
			return info, nil
		case !wake.Sleep(ctx, fileDebounce):
			return nil, context.Cause(ctx)
		}
		previous = info
	}
	return nil, fmt.Errorf("%s was modified continuously for %v: write a new file and rename it to this path", path, maxAttempts*fileDebounce)
}

func isSameVersion(a, b os.FileInfo) bool {
	return a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// WatchFile calls onChange whenever path is no longer the version in previous. It polls the path,
// so symlink swaps, renames and network file systems need no special handling.
func WatchFile(ctx context.Context, path string, previous os.FileInfo, onChange func()) {
	for wake.Sleep(ctx, fileDebounce) {
		if info, err := os.Stat(path); err == nil && !isSameVersion(previous, info) {
			previous = info
			onChange()
		}
	}
}
