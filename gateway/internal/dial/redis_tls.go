package dial

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"
)

// tlsFiles holds the paths of the PEM files that a Redis URL names. Each may be empty.
type tlsFiles struct{ certificate, key, authorities string }

// extractTLSFiles removes the file parameters, which go-redis does not know, from u. They have the
// names that redis-py gives them.
func extractTLSFiles(u *url.URL, dir string) (tlsFiles, error) {
	query := u.Query()
	extractPath := func(name string) string {
		path := query.Get(name)
		if query.Del(name); path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	files := tlsFiles{extractPath("ssl_certfile"), extractPath("ssl_keyfile"), extractPath("ssl_ca_certs")}
	if files == (tlsFiles{}) {
		return files, nil
	}
	if u.RawQuery = query.Encode(); u.Scheme != "rediss" {
		return files, errors.New("ssl_certfile, ssl_keyfile and ssl_ca_certs need TLS: start the URL with rediss")
	}
	return files, files.load(new(tls.Config))
}

func (f tlsFiles) load(config *tls.Config) error {
	if f.certificate != "" || f.key != "" {
		certificate, err := tls.LoadX509KeyPair(f.certificate, cmp.Or(f.key, f.certificate))
		if err != nil {
			return fmt.Errorf("ssl_certfile and ssl_keyfile: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	if f.authorities != "" {
		pem, err := os.ReadFile(f.authorities)
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("ssl_ca_certs: %w", cmp.Or(err, errors.New("the file contains no PEM certificate")))
		}
	}
	return nil
}

// newDialer returns a dialer for every node of a deployment. base is nil without TLS. The files are
// read for each connection, so a renewed certificate needs no restart.
func (f tlsFiles) newDialer(base *tls.Config, timeout time.Duration) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		config := base.Clone()
		if config != nil {
			if err := f.load(config); err != nil {
				return nil, err
			}
			if host, _, _ := net.SplitHostPort(address); host != config.ServerName && config.ServerName != "" && !config.InsecureSkipVerify {
				acceptNodeCertificate(config, host)
			}
		}
		return redis.NewDialer(&redis.Options{DialTimeout: cmp.Or(timeout, 5*time.Second), TLSConfig: config})(ctx, network, address)
	}
}

// acceptNodeCertificate makes config accept a certificate for nodeHost as well as one for the URL's host,
// config.ServerName. Nodes may each have their own certificate, or share one while they are found by address.
func acceptNodeCertificate(config *tls.Config, nodeHost string) {
	config.InsecureSkipVerify = true // the built-in verification takes one name; VerifyConnection replaces it
	config.VerifyConnection = func(state tls.ConnectionState) error {
		leaf := state.PeerCertificates[0]
		options := x509.VerifyOptions{DNSName: config.ServerName, Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
		if leaf.VerifyHostname(config.ServerName) != nil {
			options.DNSName = cmp.Or(nodeHost, config.ServerName)
		}
		for _, intermediate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		_, err := leaf.Verify(options)
		return err
	}
}
