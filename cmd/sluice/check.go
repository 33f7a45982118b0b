package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/gateway"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [file]",
		Short: "Check a config, and try its Redis, ID sources and upstreams",
		Long: `Check a config, and try its Redis, ID sources, JWKS and upstreams. It changes nothing: Redis is asked
for its role and permissions, and each upstream gets a HEAD for its root. The exit status is 1 if anything fails.`,
		Args: cobra.MaximumNArgs(1),
	}
	path := configFlag(cmd)
	offline := cmd.Flags().Bool("offline", false, "check only the config, and try nothing")
	timeout := cmd.Flags().Duration("timeout", time.Minute, "how long each try may take")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			*path = args[0]
		}
		file, err := loadConfig(*path)
		if err != nil {
			return err
		}
		if err := gateway.Validate(cmd.Context(), file); err != nil {
			return err
		}
		report := func(f gateway.CheckResult) {
			if f.Err != nil {
				err = errors.New("the check failed")
				_, _ = fmt.Fprintf(cmd.OutOrStdout(), "FAIL  %s: %v\n", f.Subject, f.Err)
			} else {
				_, _ = fmt.Fprintf(cmd.OutOrStdout(), "ok    %s: %s\n", f.Subject, f.Detail)
			}
		}
		report(gateway.CheckResult{Subject: "config", Detail: fmt.Sprintf("resources: %d, rules: %d", len(file.Resources), len(file.Rules))})
		if !*offline {
			for result := range gateway.CheckDependencies(cmd.Context(), file, *timeout) {
				report(result)
			}
		}
		return err
	}
	return cmd
}
