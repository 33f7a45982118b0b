package dial

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/test/testenv"
)

// authority issues certificates into dir, and has its own there as ca.pem.
type authority struct {
	dir         string
	certificate *x509.Certificate
	key         ed25519.PrivateKey
}

func newAuthority(t *testing.T) *authority {
	a := &authority{dir: t.TempDir()}
	a.issueCertificate(t, "ca")
	return a
}

// issueCertificate writes a certificate for host and its key to <host>.pem. The first is the CA's.
func (a *authority) issueCertificate(t *testing.T, host string) (path string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: host}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	if a.certificate == nil {
		template.IsCA, template.BasicConstraintsValid, a.certificate, a.key = true, true, template, private
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.certificate, public, a.key)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	content := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	path = filepath.Join(a.dir, host+".pem")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// startRedis returns the TLS port of a server that has the certificate at path, and requires one from its clients.
func (a *authority) startRedis(t *testing.T, path string, config ...string) (port string) {
	_, port, _ = net.SplitHostPort(testenv.FreeAddr(t))
	testenv.StartRedis(t, append(config, "tls-port "+port, "tls-cert-file "+path, "tls-key-file "+path,
		"tls-ca-cert-file "+filepath.Join(a.dir, "ca.pem"), "tls-replication yes")...)
	return port
}

func pingRedis(t *testing.T, address, dir string) error {
	client, err := Redis(address, dir)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	return client.Ping(t.Context()).Err()
}

func TestRedisRequiresAClientCertificate(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	ca.issueCertificate(t, "client")
	address := "rediss://127.0.0.1:" + ca.startRedis(t, ca.issueCertificate(t, "127.0.0.1")) + "?max_retries=-1&ssl_ca_certs=ca.pem"
	if err := pingRedis(t, address+"&ssl_certfile=client.pem&ssl_keyfile=client.pem", ca.dir); err != nil {
		t.Errorf("with a client certificate: %v", err)
	}
	if pingRedis(t, address, ca.dir) == nil {
		t.Error("the server accepted a client with no certificate")
	}
}

func TestSentinelNodeCertificates(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	ca.issueCertificate(t, "client")
	sentinelCertificate := ca.issueCertificate(t, "localhost")
	for name, c := range map[string]struct{ primaryCertificate, expectedError string }{
		"its own":        {ca.issueCertificate(t, "127.0.0.1"), ""},
		"the sentinel's": {sentinelCertificate, ""},
		"another host's": {ca.issueCertificate(t, "other.test"), "x509: cannot validate certificate for 127.0.0.1"},
		"another CA's":   {newAuthority(t).issueCertificate(t, "127.0.0.1"), "unknown authority"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sentinelPort := ca.startRedis(t, sentinelCertificate, "sentinel monitor main 127.0.0.1 "+ca.startRedis(t, c.primaryCertificate)+" 1")
			err := pingRedis(t, "rediss+sentinel://localhost:"+sentinelPort+"?master_name=main&dial_timeout=20s&read_timeout=20s&ssl_ca_certs=ca.pem&ssl_certfile=client.pem", ca.dir)
			if (err == nil) != (c.expectedError == "") || err != nil && !strings.Contains(err.Error(), c.expectedError) {
				t.Errorf("got %v, expected %q", err, c.expectedError)
			}
		})
	}
}
