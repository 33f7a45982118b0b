package pending

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/google/renameio/v2/maybe"
)

// The file is this line, and then lines of a number, a tab and a name. The name is an ID, or a
// watermark behind a second tab, which no ID can hold.
const (
	journalHeader     = "sluice learnt IDs, version 1\n"
	newestDroppedName = "\tlost"
	newestListedName  = "\thorizon"
)

// journalMutex is global because during a reload two gates share a file and no other state.
var journalMutex sync.Mutex

// journal is a set's copy on disk.
type journal struct {
	set   *idSet
	delta *delta
	path  string

	// Guarded by journalMutex.
	lastWritten os.FileInfo // the file as this journal left it; nil if it must be rewritten in full
	lineCount   int
	watermarks  watermarks
}

// openJournal merges the file at path into set, and creates it if need be.
func openJournal(set *idSet, path string) (*journal, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	j := &journal{set: set, delta: set.newDelta(), path: path}
	return j, j.syncFile()
}

// syncFile returns once all that the set held is on disk. Concurrent calls share a write.
func (j *journal) syncFile() error {
	journalMutex.Lock()
	defer journalMutex.Unlock()
	needsRewrite := j.lastWritten == nil || j.lineCount > 4*j.set.limit+1000
	switch info, err := os.Stat(j.path); {
	case errors.Is(err, fs.ErrNotExist):
		needsRewrite = true
	case err != nil:
		return err
	case j.lastWritten == nil || !os.SameFile(info, j.lastWritten) || info.Size() != j.lastWritten.Size():
		isTruncated, err := j.readFile()
		if err != nil {
			return err
		}
		needsRewrite, j.lastWritten = needsRewrite || isTruncated, info
	}
	d, m := j.set.takeDelta(j.delta, needsRewrite)
	if !d.isFull && len(d.changed) == 0 && m == j.watermarks {
		return nil
	}
	j.lastWritten = nil
	err := j.writeDelta(d, m)
	if err == nil {
		j.lastWritten, err = os.Stat(j.path)
	}
	return err
}

// readFile reports whether a crash truncated the last line, whose write was then never acknowledged.
func (j *journal) readFile() (isTruncated bool, err error) {
	data, err := os.ReadFile(j.path)
	if err != nil {
		return false, err
	}
	body, ok := strings.CutPrefix(string(data), journalHeader)
	if !ok {
		return false, fmt.Errorf("%s is damaged or of another version: once the source lists every ID, delete it", j.path)
	}
	records := make(map[string]record)
	j.lineCount = 0
	for line := range strings.Lines(body) {
		line, isTerminated := strings.CutSuffix(line, "\n")
		if isTruncated = !isTerminated; isTruncated {
			break
		}
		j.lineCount++
		number, name, _ := strings.Cut(line, "\t")
		n, err := strconv.ParseInt(number, 10, 64)
		if err != nil || name == "" {
			return false, fmt.Errorf("%s: line %d is damaged: remove it, and publish its ID again", j.path, j.lineCount+1)
		}
		records[strings.Clone(name)] = max(records[name], record(n))
	}
	m := watermarks{timestamp(records[newestDroppedName]), timestamp(records[newestListedName])}
	delete(records, newestDroppedName)
	delete(records, newestListedName)
	j.set.mergeRecords(records, m)
	return isTruncated, nil
}

func (j *journal) writeDelta(d delta, m watermarks) error {
	var text bytes.Buffer
	if d.isFull {
		text.WriteString(journalHeader)
		j.lineCount = 0
	}
	if d.isFull || m != j.watermarks {
		d.changed[newestDroppedName], d.changed[newestListedName] = record(m.newestDropped), record(m.newestListed)
	}
	for name, r := range d.changed {
		fmt.Fprintf(&text, "%d\t%s\n", r, name)
	}
	j.lineCount, j.watermarks = j.lineCount+len(d.changed), m
	if d.isFull {
		return replaceFile(j.path, text.Bytes())
	}
	file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(text.Bytes())
	return errors.Join(err, file.Sync(), file.Close())
}

func replaceFile(path string, data []byte) error {
	if err := maybe.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	_ = dir.Sync() // makes the rename durable, on the file systems that allow it
	return dir.Close()
}
