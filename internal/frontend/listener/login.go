package listener

import (
	"context"
	"crypto/rand"
	"crypto/tls"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"
)

const (
	mechanism      = "SCRAM-SHA-256"
	boundMechanism = "SCRAM-SHA-256-PLUS"
)

// logIn has the client prove itself. It returns the seats of which it took one.
func (s *Server) logIn(ctx context.Context, conn *Conn) (Login, seats, error) {
	if !conn.encrypted() && !hostOf(conn.Net).IsLoopback() {
		return Login{}, nil, refusal(pgerrcode.InvalidAuthorizationSpecification, "Connect with sslmode=require or stricter.", "a login from another machine needs TLS")
	}
	login, err := s.cfg.Resolve(conn.Params["database"], conn.Params["user"])
	if err != nil {
		return Login{}, nil, err
	}
	if login.Key != "" {
		return login, s.backends, s.admitBackend(ctx, conn, login)
	}
	return login, s.people, s.admitPerson(ctx, conn, login)
}

func (c *Conn) encrypted() bool {
	_, ok := c.Net.(*tls.Conn)
	return ok
}

// admitPerson asks for the password itself, which is what the cell's database
// needs in order to check it.
func (s *Server) admitPerson(ctx context.Context, conn *Conn, login Login) error {
	answer, err := ask[*pgproto3.PasswordMessage](conn, &pgproto3.AuthenticationCleartextPassword{}, pgproto3.AuthTypeCleartextPassword)
	if err != nil {
		return err
	}
	// The check ends a little before the socket is closed, so that the client learns why.
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(-s.cfg.LoginTimeout/10))
	defer cancel()
	if err = s.checkPassword(ctx, login, answer.Password); err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = refusal(pgerrcode.CannotConnectNow, "Try again, use another cell's port, or raise the cell's --pool.",
			"the cell was too busy to check the password in time")
	}
	s.cfg.Logger.Info("grid port login refused", "client", conn.Net.RemoteAddr().String(), "user", conn.Params["user"], "error", err)
	return err
}

// checkPassword takes a person's seat if the password is right.
func (s *Server) checkPassword(ctx context.Context, login Login, password string) error {
	if err := s.checks.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.checks.Release(1)
	if err := s.people.take(); err != nil {
		return err
	}
	err := login.Check(ctx, password)
	if err != nil {
		s.people.leave()
	}
	return err
}

// admitBackend runs SCRAM, which keeps the key off the wire and proves to the
// database that it reached its own process.
func (s *Server) admitBackend(ctx context.Context, conn *Conn, login Login) error {
	mechanisms, binding := []string{mechanism}, scram.ChannelBinding{}
	if conn.encrypted() {
		id, err := s.identity()
		if err != nil {
			return err
		}
		mechanisms, binding = []string{boundMechanism, mechanism}, id.binding
	}
	exchange, err := newExchange(login.Key, binding)
	if err != nil {
		return err
	}
	first, err := ask[*pgproto3.SASLInitialResponse](conn, &pgproto3.AuthenticationSASL{AuthMechanisms: mechanisms}, pgproto3.AuthTypeSASL)
	if err != nil {
		return err
	}
	challenge, err := exchange.Step(string(first.Data))
	if err != nil {
		return WrongPassword(conn.Params["user"])
	}
	final, err := ask[*pgproto3.SASLResponse](conn, &pgproto3.AuthenticationSASLContinue{Data: []byte(challenge)}, pgproto3.AuthTypeSASLContinue)
	if err != nil {
		return err
	}
	proof, err := exchange.Step(string(final.Data))
	if err != nil || !exchange.Valid() {
		return WrongPassword(conn.Params["user"])
	}
	if err := login.Admit(ctx, conn.Params); err != nil {
		return err
	}
	conn.Backend.Send(&pgproto3.AuthenticationSASLFinal{Data: []byte(proof)})
	return s.backends.take()
}

// newExchange starts SCRAM with one iteration: stretching protects a guessable
// password, and for a random key would only slow each session's first call.
func newExchange(key string, binding scram.ChannelBinding) (*scram.ServerConversation, error) {
	client, err := scram.SHA256.NewClientUnprepped("", key, "")
	if err != nil {
		return nil, err
	}
	server, err := scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) {
		return client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: rand.Text(), Iters: 1})
	})
	if err != nil {
		return nil, err
	}
	return server.NewConversationWithChannelBinding(binding), nil
}

// ask sends one step of a login and returns the client's answer to it.
func ask[Answer pgproto3.FrontendMessage](conn *Conn, request pgproto3.BackendMessage, authType uint32) (Answer, error) {
	var none Answer
	if err := conn.Backend.SetAuthType(authType); err != nil {
		return none, err
	}
	if err := conn.send(request); err != nil {
		return none, err
	}
	message, err := conn.Receive()
	if err != nil {
		return none, err
	}
	answer, ok := message.(Answer)
	if !ok {
		return none, violation("expected a password message")
	}
	return answer, nil
}
