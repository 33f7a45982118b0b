package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluice/sluice/cmd/sluice/internal/replay"
	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/internal/entropy"
)

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay [log ...]",
		Short: "Show what a config would have done to the requests in an access log",
		Long: `Run access logs through the layers, on the logs' own clock, and report whom they would have
refused. Nothing is contacted but the ID sources, and nothing is written.

The default logs of nginx, Apache, gin, Caddy, Traefik, Envoy, HAProxy, ALB and CloudFront are
recognized, as are JSON, CSV and TSV, plain or gzip. --format and --field describe any other.
Several are merged by time. With none, or "-", standard input is read.`,
		Example: `  sluice replay -c sluice.yaml /var/log/nginx/access.log*
  sluice replay --html report.html access.log
  zstdcat access.log.zst | sluice replay --json`,
	}
	path, logFormat := configFlag(cmd), addLogFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print the report as JSON")
	htmlPath := cmd.Flags().String("html", "", `also write the report with charts to this .html `+"`file`"+`, or with "-" print it alone`)
	cmd.RunE = func(cmd *cobra.Command, logs []string) error {
		// Requiring the extension keeps "--html access.log" from overwriting a log.
		if extension := strings.ToLower(filepath.Ext(*htmlPath)); *htmlPath != "" && *htmlPath != "-" && extension != ".html" && extension != ".htm" {
			return fmt.Errorf(`--html %s: name the file to write, such as report.html, or "-"`, *htmlPath)
		}
		// The live heap is small and bounded, so the default would collect many times a second.
		defer debug.SetGCPercent(debug.SetGCPercent(400))
		report, err := runReplay(cmd, *path, logFormat, logs)
		if err != nil {
			return err
		}
		if *htmlPath == "-" {
			return report.WriteHTML(cmd.OutOrStdout())
		}
		if *htmlPath != "" {
			var page bytes.Buffer
			if err := cmp.Or(report.WriteHTML(&page), os.WriteFile(*htmlPath, page.Bytes(), 0o644)); err != nil {
				return err
			}
		}
		if !*asJSON {
			return report.WriteText(cmd.OutOrStdout())
		}
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(report)
	}
	return cmd
}

func runReplay(cmd *cobra.Command, path string, logFormat *logFlags, logs []string) (*replay.Report, error) {
	if in, ok := cmd.InOrStdin().(*os.File); ok && len(logs) == 0 && term.IsTerminal(int(in.Fd())) {
		return nil, errors.New("name an access log, or pipe one in")
	}
	entropy.MakeReproducible()
	file, err := config.LoadOffline(path)
	if err != nil {
		return nil, err
	}
	stacks, rules, release, err := gateway.BuildConfigs(cmd.Context(), file)
	if err != nil {
		return nil, err
	}
	defer release()
	log, err := logFormat.openLogs(cmd, logs)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	var level slog.LevelVar
	level.Set(slog.LevelWarn)
	logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: &level}))
	layers, err := replay.New(cmd.Context(), replay.Config{Stacks: stacks, Rules: rules, Logger: logger})
	if err != nil {
		return nil, err
	}
	defer layers.Close()
	// The sources have had their say. Later warnings are advice on running a gateway, such as to keep
	// state on disk, and what bears on a replay is in the report's notes.
	level.Set(slog.LevelError)
	defer showLogProgress(cmd.ErrOrStderr(), log)()
	return layers.Run(cmd.Context(), log)
}
