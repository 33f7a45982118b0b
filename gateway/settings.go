package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/gateway/internal/dial"
)

func listenOf(f *config.File) string { return cmp.Or(f.Listen, "127.0.0.1:8080") }

// adminOf returns "" if the admin listener is off.
func adminOf(f *config.File) string {
	if f.Admin.Listen == "off" {
		return ""
	}
	return cmp.Or(f.Admin.Listen, config.DefaultAdmin)
}

// accessLogOf returns a path, "stdout" or "stderr", or "" if there is no access log.
func accessLogOf(f *config.File) string {
	switch f.AccessLog {
	case "off":
		return ""
	case "stdout", "stderr":
		return f.AccessLog
	}
	return f.Resolve(f.AccessLog)
}

func stallOf(f *config.File) time.Duration { return cmp.Or(f.Server.StallTimeout, time.Minute) }

// checkServing checks the keys that belong to the gateway and not to a layer.
func checkServing(f *config.File) error {
	var errs []error
	addError := func(key string, err error) { errs = append(errs, f.At(key, err)) }
	errs = append(errs, checkForwardAuth(f))
	if len(f.Upstream) == 0 && f.ForwardAuth.Listen == "" {
		addError("upstream", errors.New("it is missing; give the API's URL, such as http://127.0.0.1:9000"))
	}
	if path := f.Proxy.HealthPath; path != "" && (path[0] != '/' || strings.ContainsFunc(path, func(c rune) bool { return c <= ' ' || c > '~' })) {
		addError("proxy.health_path", errors.New(`write a URL-encoded path that starts with "/", such as /healthz`))
	} else if path == "" && f.Proxy.HealthInterval != 0 {
		addError("proxy.health_interval", errors.New("it has no effect without proxy.health_path"))
	}
	if f.Server.ProxyProtocol && len(f.TrustedProxies) == 0 {
		addError("server.proxy_protocol", errors.New("the header is read only from trusted_proxies, which is empty: list the load balancer's address there"))
	}
	_, _, err := endpoint(listenOf(f))
	addError("listen", err)
	if address := adminOf(f); address != "" {
		if network, _, err := endpoint(address); err != nil || network != "tcp" {
			addError("admin.listen", errors.New("write host:port, such as "+config.DefaultAdmin+", or off"))
		} else if err := admin.CheckListen(address, f.Admin.Token); err != nil && f.Admin.Token != "" {
			addError("admin", errors.New(strings.TrimPrefix(err.Error(), "admin: ")))
		}
	}
	if f.Redis != "" {
		client, err := dial.Redis(f.Redis, f.Resolve("."))
		if addError("redis", err); err == nil {
			_ = client.Close()
		}
	}
	if f.User.JWT != nil && f.User.Header != "" {
		addError("user", errors.New("give header or jwt, not both"))
	} else if f.User.JWT != nil {
		addError("user.jwt", f.User.JWT.Check())
	}
	return errors.Join(errs...)
}

// checkLive refuses a change that only a restart can make.
func checkLive(old, f *config.File) error {
	for _, setting := range []struct {
		key         string
		isUnchanged bool
	}{
		{"listen", listenOf(old) == listenOf(f)},
		{"forward_auth", old.ForwardAuth == f.ForwardAuth},
		{"upstream", (len(old.Upstream) == 0) == (len(f.Upstream) == 0)}, // it decides whether there is a public listener
		{"admin", adminOf(old) == adminOf(f) && old.Admin.Token == f.Admin.Token},
		{"redis", old.Redis == f.Redis},
		{"prefix", old.Prefix == f.Prefix},
		{"state_dir", old.StateDir == f.StateDir},
		{"server", old.Server == f.Server},
		{"tls", (old.TLS == config.TLS{}) == (f.TLS == config.TLS{})},
	} {
		if !setting.isUnchanged {
			return f.At(setting.key, errors.New("this change needs a restart; restart, or undo it to reload the rest"))
		}
	}
	return nil
}

// stateDir returns where e's gate keeps the IDs that its source does not list yet. Without Redis
// that is their only lasting copy, so there is always a directory.
func stateDir(f *config.File, e entry) (string, error) {
	if e.Known.SQL != "" || f.StateDir == "" && f.Redis != "" {
		return "", nil
	}
	dir := f.Resolve(cmp.Or(f.StateDir, os.Getenv("STATE_DIRECTORY"), "sluice-state"))
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", f.At("state_dir", fmt.Errorf("new IDs must outlive a restart; name a writable directory: %w", err))
	}
	return dir, nil
}
