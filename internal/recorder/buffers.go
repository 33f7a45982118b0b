package recorder

import "sync"

// Small and large buffers have separate pools, so that a small response seldom occupies a large buffer.
const (
	smallBufferSize = 4 << 10
	largeBufferSize = 256 << 10
)

type buffer struct{ bytes []byte }

var smallBuffers, largeBuffers sync.Pool

func selectPool(size int) *sync.Pool {
	if size <= smallBufferSize {
		return &smallBuffers
	}
	return &largeBuffers
}

// acquireBuffer returns an empty buffer for a body whose first write has the given size.
func acquireBuffer(size int) *buffer {
	if b, ok := selectPool(size).Get().(*buffer); ok {
		return b
	}
	return new(buffer)
}

// release returns b to its pool, with the memory of the body that grew from it.
func (b *buffer) release(body []byte) {
	if b.bytes = body[:0]; cap(body) <= largeBufferSize {
		selectPool(cap(body)).Put(b)
	}
}
