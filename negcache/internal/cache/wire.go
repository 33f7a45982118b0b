package cache

import "encoding/binary"

// AppendString appends s with its length, so that no two lists of strings give the same bytes.
func AppendString[S string | []byte](dst []byte, s S) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// AppendStrings appends a list with its length.
func AppendStrings(dst []byte, list []string) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(list)))
	for _, s := range list {
		dst = AppendString(dst, s)
	}
	return dst
}

// Reader decodes the output of AppendString, AppendStrings and binary.AppendUvarint. After malformed input
// it returns zero values.
type Reader struct {
	remaining   []byte
	isMalformed bool
}

// NewReader returns a reader of data.
func NewReader(data []byte) *Reader { return &Reader{remaining: data} }

// ReadUint reads a number.
func (r *Reader) ReadUint() uint64 {
	n, size := binary.Uvarint(r.remaining)
	if size <= 0 {
		r.remaining, r.isMalformed = nil, true
		return 0
	}
	r.remaining = r.remaining[size:]
	return n
}

// ReadCount reads the length of a sequence whose elements take at least one byte each.
func (r *Reader) ReadCount() int {
	n := r.ReadUint()
	if n > uint64(len(r.remaining)) {
		r.remaining, r.isMalformed = nil, true
		return 0
	}
	return int(n)
}

// ReadBytes reads a string. The result shares the reader's memory.
func (r *Reader) ReadBytes() []byte {
	n := r.ReadCount()
	data := r.remaining[:n:n]
	r.remaining = r.remaining[n:]
	return data
}

// ReadStrings reads a list.
func (r *Reader) ReadStrings() []string {
	list := make([]string, r.ReadCount())
	for i := range list {
		list[i] = string(r.ReadBytes())
	}
	return list
}

// IsDone reports whether the input was well formed and has been read to its end.
func (r *Reader) IsDone() bool { return !r.isMalformed && len(r.remaining) == 0 }
