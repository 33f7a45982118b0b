package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/gateway/config"
)

// There is no flag for the token, since other users of a machine can read a command line.
const tokenVariable = "SLUICE_ADMIN_TOKEN"

// adminClient calls a running gateway's admin API for one command.
type adminClient struct {
	cmd           *cobra.Command
	config, admin *string
	timeout       *time.Duration
}

// adminCommand completes cmd with the flags that find the gateway.
func adminCommand(cmd *cobra.Command, run func(c *adminClient, args []string) error) *cobra.Command {
	c := &adminClient{
		cmd:     cmd,
		config:  configFlag(cmd),
		admin:   cmd.Flags().String("admin", "", "the admin listener's `URL` (default: from the config, or "+config.DefaultAdmin+")"),
		timeout: cmd.Flags().Duration("timeout", 10*time.Minute, "how long to wait for the answer"),
	}
	cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + "\n\nIt calls a running gateway, with the token from the config or from $" + tokenVariable + "."
	cmd.RunE = func(_ *cobra.Command, args []string) error { return run(c, args) }
	return cmd
}

// locate reads the config only if it names the gateway, so that its token goes nowhere else.
func (c *adminClient) locate() (base, token string, err error) {
	var settings config.Admin
	named := c.cmd.Flags().Changed("config")
	if named || *c.admin == "" {
		if settings, err = config.LoadAdmin(*c.config); err != nil && (named || !errors.Is(err, os.ErrNotExist)) {
			return "", "", err
		}
	}
	base = cmp.Or(*c.admin, settings.Listen, config.DefaultAdmin)
	if base == "off" {
		return "", "", fmt.Errorf("%s has the admin listener off", *c.config)
	}
	if !strings.Contains(base, "://") {
		if host, port, err := net.SplitHostPort(base); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
			base = net.JoinHostPort("127.0.0.1", port)
		}
		base = "http://" + base
	}
	return strings.TrimRight(base, "/"), cmp.Or(settings.Token, os.Getenv(tokenVariable)), nil
}

// call sends body and returns the answer, or the detail of a problem document as an error.
func (c *adminClient) call(method, path string, body []byte) ([]byte, error) {
	base, token, err := c.locate()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(c.cmd.Context(), method, base+path, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("--admin: write a URL such as http://127.0.0.1:8081")
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Client{Timeout: *c.timeout}).Do(request)
	if err != nil {
		return nil, fmt.Errorf("no gateway answers at %s: %w", request.URL.Host, errors.Unwrap(err))
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return answer, err
	}
	var problem struct{ Detail string }
	_ = json.Unmarshal(answer, &problem) // the status alone will do
	if response.StatusCode == http.StatusUnauthorized {
		problem.Detail = "the admin token is missing or wrong; set $" + tokenVariable + ", or name the config with -c"
	}
	return nil, errors.New(strings.TrimSuffix(response.Status+": "+problem.Detail, ": "))
}

// show makes a call and prints its JSON answer.
func (c *adminClient) show(method, path string, body []byte) error {
	answer, err := c.call(method, path, body)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if json.Indent(&text, answer, "", "  ") != nil {
		return errors.New("the answer is not JSON: is that the admin listener's address?")
	}
	_, err = text.WriteTo(c.cmd.OutOrStdout())
	return err
}

func (c *adminClient) post(path string, value map[string]any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.show(http.MethodPost, path, body)
}

// upload sends a file, or for "-" standard input.
func (c *adminClient) upload(method, path, file string) error {
	read := func() ([]byte, error) { return os.ReadFile(file) }
	if file == "-" {
		read = func() ([]byte, error) { return io.ReadAll(c.cmd.InOrStdin()) }
	}
	body, err := read()
	if err != nil {
		return err
	}
	return c.show(method, path, body)
}

func resourcePath(name, rest string) string {
	return "/v1/resources/" + url.PathEscape(name) + "/" + rest
}
