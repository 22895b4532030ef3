package rpc

import "sync"

// shared has the requests that cells are working on, by their bytes, which the cells of a process have in common.
// So each is decoded once, and is in memory once.
var shared = struct {
	sync.Mutex
	requests map[*byte]*sharedRequest
}{requests: map[*byte]*sharedRequest{}}

type sharedRequest struct {
	decode func() (any, error)
	users  int
}

// withRequest decodes a request for the length of some work.
func withRequest[Request any](body []byte, work func(Request) error) error {
	if len(body) == 0 {
		_, err := decode[Request](body)
		return err
	}
	shared.Lock()
	s := shared.requests[&body[0]]
	if s == nil {
		s = &sharedRequest{decode: sync.OnceValues(func() (any, error) { return decode[Request](body) })}
		shared.requests[&body[0]] = s
	}
	s.users++
	shared.Unlock()
	defer func() {
		shared.Lock()
		defer shared.Unlock()
		if s.users--; s.users == 0 {
			delete(shared.requests, &body[0])
		}
	}()
	request, err := s.decode()
	if err != nil {
		return err
	}
	return work(request.(Request))
}
