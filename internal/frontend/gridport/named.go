package gridport

import (
	"iter"

	"github.com/narugn/narugn/internal/frontend/listener"
)

// A session's prepared statements, its portals and its savepoints each have these limits.
const (
	maxNamed      = 10_000
	maxNamedBytes = 2 * listener.MaxMessage
)

// named holds what a client has made and named, within limits.
type named[T any] struct {
	entries map[string]namedEntry[T]
	bytes   int
}

type namedEntry[T any] struct {
	value T
	bytes int
}

// add takes a value under a name that is free. Its error calls such values by kind.
func (n *named[T]) add(kind, name string, value T, bytes int) error {
	const hint = "Close those that are no longer needed."
	bytes += len(name)
	if len(n.entries) >= maxNamed {
		return tooMany(maxNamed, kind, hint)
	}
	if n.bytes+bytes > maxNamedBytes {
		return tooMany(maxNamedBytes, "bytes of "+kind, hint)
	}
	if n.entries == nil {
		n.entries = map[string]namedEntry[T]{}
	}
	n.entries[name] = namedEntry[T]{value, bytes}
	n.bytes += bytes
	return nil
}

func (n *named[T]) get(name string) (T, bool) {
	entry, ok := n.entries[name]
	return entry.value, ok
}

func (n *named[T]) remove(name string) {
	n.bytes -= n.entries[name].bytes
	delete(n.entries, name)
}

func (n *named[T]) all() iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for name, entry := range n.entries {
			if !yield(name, entry.value) {
				return
			}
		}
	}
}
