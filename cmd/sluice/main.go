// Command sluice is a gateway that keeps floods, and requests for things that do not exist, away
// from any HTTP API.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"
)

func main() {
	logging.Disable() // it writes a line for every failed dial; the layers report Redis's state
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "sluice:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Keep floods, and requests for things that do not exist, away from an HTTP API",
		Example: `  sluice serve --upstream http://127.0.0.1:9000 --route /shops/:id
  sluice init && sluice check && sluice serve`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
	})
	root.AddCommand(serveCommand(), initCommand(), checkCommand(), schemaCommand(), versionCommand(), replayCommand())
	root.AddCommand(adminCommands()...)
	root.AddCommand(trainCommand(), newFeedCommand())
	return root
}

const defaultConfig = "sluice.yaml"

// configFlag adds -c to cmd.
func configFlag(cmd *cobra.Command) *string {
	path := cmd.Flags().StringP("config", "c", defaultConfig, "the config `file`")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml", "json") // the flag exists
	return path
}

// release is set by the linker where the build has no version control to ask.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
