package listener

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"time"

	"github.com/xdg-go/scram"
)

// selfSignedYears outlasts any process; the certificate ends with its process.
const selfSignedYears = 10

// identity is what the server shows under TLS.
type identity struct {
	tls     *tls.Config
	binding scram.ChannelBinding
}

// LoadCertificate reads an operator's certificate and key from PEM files.
func LoadCertificate(certFile, keyFile string) (*tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("load the certificate %s and its key %s: %w", certFile, keyFile, err)
	}
	if _, err := newIdentity(&certificate); err != nil {
		return nil, fmt.Errorf("%s: %w", certFile, err)
	}
	return &certificate, nil
}

func newIdentity(certificate *tls.Certificate) (*identity, error) {
	if certificate == nil {
		var err error
		if certificate, err = SelfSigned(); err != nil {
			return nil, fmt.Errorf("make a certificate: %w", err)
		}
	}
	leaf, err := x509.ParseCertificate(certificate.Certificate[0])
	if err != nil {
		return nil, err
	}
	// The binding is a hash of the certificate that the client sees as its peer's.
	binding, err := scram.NewTLSServerEndpointBinding(&tls.ConnectionState{PeerCertificates: []*x509.Certificate{leaf}})
	if err != nil {
		return nil, fmt.Errorf("channel binding needs a certificate signed with RSA or ECDSA: %w", err)
	}
	return &identity{binding: binding, tls: &tls.Config{
		Certificates:           []tls.Certificate{*certificate},
		MinVersion:             tls.VersionTLS12,
		NextProtos:             []string{"postgresql"},
		SessionTicketsDisabled: true, // No PostgreSQL client resumes a session.
	}}, nil
}

// SelfSigned makes a certificate for a process that was given none.
func SelfSigned() (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "narugn"},
		NotBefore:   now.AddDate(0, 0, -1),
		NotAfter:    now.AddDate(selfSignedYears, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}
