package sqlapi

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"

	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/semaphore"

	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/frontend/listener"
)

// longRequestBytes bounds the long requests that a process works on at once, since each is in memory several times over.
// One that is longer still runs alone.
const longRequestBytes = 16 << 20

var longRequests = semaphore.NewWeighted(longRequestBytes)

var errNotOurs = errors.New("this login is for Narugn's SQL functions only")

// receive returns the backend's next query, or io.EOF for its goodbye. Unlike the protocol's decoder, it keeps a long one out of memory.
func (s *session) receive() (spill.Text, error) {
	var header [5]byte
	if _, err := io.ReadFull(s.in, header[:]); err != nil {
		return spill.Text{}, err
	}
	size := int(binary.BigEndian.Uint32(header[1:])) - 4
	switch {
	case header[0] == 'X':
		return spill.Text{}, io.EOF
	case header[0] != 'Q' || size < 1:
		return spill.Text{}, errNotOurs
	case size > listener.MaxMessage:
		return spill.Text{}, &pgproto3.ExceededMaxBodyLenErr{MaxExpectedBodyLen: listener.MaxMessage, ActualBodyLen: size}
	}
	var text spill.Builder
	if _, err := io.CopyN(&text, s.in, int64(size-1)); err != nil {
		return spill.Text{}, err
	}
	_, err := s.in.Discard(1) // the zero that ends the text
	return text.Text(), err
}

// openRequest parses a short request. Of a long one it reads only the name, and leaves the rest to [request.load].
func (s *session) openRequest(text spill.Text) (*request, error) {
	r := &request{session: s}
	if text.Long == nil {
		return r, r.parse([]byte(text.Short))
	}
	const nameWithin = 256
	start := json.NewDecoder(io.NewSectionReader(text.Long, 0, nameWithin))
	if _, err := start.Token(); err != nil || start.Decode(&r.name) != nil {
		return nil, errMalformed()
	}
	return r, nil
}

// load parses a long request when its turn comes. Call done when it has been answered.
func (r *request) load(ctx context.Context, long *spill.Buffer) (done func(), err error) {
	weight := min(long.Size(), longRequestBytes)
	if err := longRequests.Acquire(ctx, weight); err != nil {
		return func() {}, err
	}
	text := make([]byte, long.Size())
	if _, err = io.ReadFull(long, text); err == nil {
		err = r.parse(text)
	}
	return func() { longRequests.Release(weight) }, err
}
