package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/gateway/config"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: `Run the gateway, from a config file or from flags alone. It reloads the file when it changes and on
SIGHUP. SIGTERM or Ctrl-C lets requests finish and then stops it.`,
		Example: `  sluice serve -c sluice.yaml
  sluice serve --upstream http://127.0.0.1:9000 --route /shops/:id --known ids.txt --limit 100/s`,
		Args: cobra.NoArgs,
	}
	path, quick := configFlag(cmd), quickFlags()
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(quick)
	level := cmd.Flags().String("log-level", "info", "debug, info, warn or error")
	format := cmd.Flags().String("log-format", "text", "text or json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
		logger, err := newLogger(cmd.ErrOrStderr(), *level, *format)
		if err != nil {
			return err
		}
		slog.SetDefault(logger)
		file, err := serveConfig(cmd, *path, quick)
		if err != nil {
			return err
		}
		telemetry, err := startTelemetry(cmd.Context(), logger)
		if err != nil {
			return err
		}
		g, err := gateway.New(cmd.Context(), gateway.Config{File: file, Logger: logger, Metrics: telemetry.metrics, Reload: hangups})
		if err != nil {
			return err
		}
		defer g.Close()
		defer telemetry.stop()
		return g.Serve(cmd.Context())
	}
	return cmd
}

func newLogger(to io.Writer, level, format string) (*slog.Logger, error) {
	var least slog.Level
	if least.UnmarshalText([]byte(level)) != nil {
		return nil, fmt.Errorf("--log-level %q: use debug, info, warn or error", level)
	}
	switch options := (&slog.HandlerOptions{Level: least}); format {
	case "text":
		return slog.New(slog.NewTextHandler(to, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(to, options)), nil
	}
	return nil, fmt.Errorf("--log-format %q: use text or json", format)
}

// quickFlags are those that stand in for a config file.
func quickFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.String("upstream", "", "with no file: the API's `URL`")
	flags.StringArray("route", nil, "with no file: an item's `route`, such as /shops/:id; may be repeated")
	flags.String("id", "", "with no file: the `type` of ID: int (default), uuid or string")
	flags.StringSlice("except", nil, "with no file: `words` in the ID's place that are not IDs")
	flags.String("known", "", "with no file: a `file` of the IDs that exist, one a line")
	flags.Bool("authoritative", false, "with no file: --known and the writes through the gateway are all the IDs, so others get 404 from memory")
	flags.String("limit", "", "with no file: the `rate` for each client address, such as 100/s")
	flags.String("listen", "", "with no file: the `address` to serve on (default 127.0.0.1:8080)")
	flags.String("admin", "", "with no file: the dashboard's `address`, or off (default 127.0.0.1:8081)")
	flags.String("redis", "", "with no file: the fleet's Redis `URL`")
	flags.Bool("explain", false, "with no file: name in Sluice-Layer the layer that answered")
	return flags
}

func serveConfig(cmd *cobra.Command, path string, quick *pflag.FlagSet) (*config.File, error) {
	var given []string
	quick.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			given = append(given, "--"+f.Name)
		}
	})
	text := func(name string) string { return quick.Lookup(name).Value.String() }
	routes, _ := quick.GetStringArray("route")
	switch {
	case len(given) == 0:
		return loadConfig(path)
	case cmd.Flags().Changed("config") || text("upstream") == "":
		return nil, fmt.Errorf("%s: these flags stand in for a config file; use them with --upstream and no -c, or put the setting in the file", strings.Join(given, ", "))
	case text("known") == "" && quick.Changed("authoritative"):
		return nil, errors.New("--authoritative describes the list in --known: give that too")
	case text("known") != "" && len(routes) != 1:
		return nil, errors.New("--known lists one resource's IDs: give exactly one --route")
	}
	// The flags become a file's text, so that one reader checks both.
	type object = map[string]any
	resources := []object{}
	for _, route := range routes {
		resource := object{"route": route, "id": object{"type": text("id")}}
		if quick.Changed("except") {
			resource["except"], _ = quick.GetStringSlice("except")
		}
		if text("known") != "" {
			resource["known"] = object{"file": text("known"), "authoritative": text("authoritative")}
		}
		resources = append(resources, resource)
	}
	settings := object{
		"upstream": text("upstream"), "listen": text("listen"), "redis": text("redis"), "explain": text("explain"),
		"admin":     object{"listen": text("admin"), "token": "${" + tokenVariable + ":-}"},
		"resources": resources,
	}
	if text("limit") != "" {
		settings["limit"] = object{"per_ip": text("limit")}
	}
	document, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	return config.Parse("", document)
}
