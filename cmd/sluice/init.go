package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/infer"
	"github.com/sluice/sluice/gateway/config"
)

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [file]",
		Short: "Write a config to start from, or infer one from OpenAPI or an access log",
		Long: `Write a commented config to sluice.yaml, to the file named, or with "-" to standard output. It never overwrites a file.

With --openapi or --from-log, the config has your API's resources and starts in shadow mode.`,
		Example: "  sluice init --openapi openapi.yaml\n  sluice init --from-log /var/log/nginx/access.log",
		Args:    cobra.MaximumNArgs(1),
	}
	path, logFormat := configFlag(cmd), addLogFlags(cmd)
	specPath := cmd.Flags().String("openapi", "", "infer resources from this OpenAPI 3 or Swagger 2 `file`, in JSON or YAML")
	logPaths := cmd.Flags().StringArray("from-log", nil, "infer resources and limits from this access `log`, or \"-\"; may be repeated")
	for _, logFlag := range []string{"from-log", "format", "field", "time-zone"} {
		cmd.MarkFlagsMutuallyExclusive("openapi", logFlag)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			*path = args[0]
		}
		// Checked before a long log is read. createConfig checks again, atomically.
		if _, err := os.Lstat(*path); err == nil && *path != "-" {
			return newExistsError(*path)
		}
		var (
			draft *infer.Draft
			err   error
		)
		switch {
		case cmd.Flags().Changed("openapi"):
			draft, err = infer.FromOpenAPI(*specPath)
		case len(*logPaths) > 0:
			draft, err = inferFromLogs(cmd, logFormat, *logPaths)
		default:
			return createConfig(cmd, *path, config.Starter, "Set its upstream and route")
		}
		if err != nil {
			return err
		}
		summaryOut := cmd.OutOrStdout()
		if *path == "-" {
			summaryOut = cmd.ErrOrStderr()
		}
		if _, err := fmt.Fprintln(summaryOut, draft.FormatSummary()); err != nil {
			return err
		}
		return createConfig(cmd, *path, draft.FormatConfig(), "Set its upstream")
	}
	return cmd
}

func inferFromLogs(cmd *cobra.Command, logFormat *logFlags, paths []string) (*infer.Draft, error) {
	log, err := logFormat.openLogs(cmd, paths)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	defer showLogProgress(cmd.ErrOrStderr(), log)()
	return infer.FromLog(cmd.Context(), log)
}

// createConfig writes text to a new file at path, or for "-" to standard output.
func createConfig(cmd *cobra.Command, path, text, nextStep string) error {
	if path == "-" {
		_, err := fmt.Fprint(cmd.OutOrStdout(), text)
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return newExistsError(path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %[1]s. %[2]s, then run:\n  sluice check -c %[1]s\n  sluice serve -c %[1]s\n", path, nextStep)
	return err
}

func newExistsError(path string) error {
	return fmt.Errorf("%s exists already: move it, or name another file", path)
}
