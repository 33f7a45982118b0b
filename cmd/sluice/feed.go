package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/gateway"
)

// feedAction handles one resource, and returns its result line and the SQL that it ran or would run.
type feedAction func(ctx context.Context, r gateway.ResourceFeed, printOnly bool) (result string, statements []string, err error)

func newFeedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "feed",
		Short: "Install, remove or inspect the change feeds of a config's SQL sources",
		Long: `A change feed tells Sluice of every row committed to a table, whoever wrote it. These are the only
commands with which Sluice changes a database. The exit status is 1 if any resource fails.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		newFeedSubcommand("install", "Create the publication or the triggers that each table needs", installFeed),
		newFeedSubcommand("remove", "Drop what install created", removeFeed),
		newFeedSubcommand("status", "Say whether each table's feed is ready, and the next step if not", describeFeed),
	)
	return cmd
}

func newFeedSubcommand(name, summary string, action feedAction) *cobra.Command {
	cmd := &cobra.Command{Use: name + " [resource...]", Short: summary}
	path := configFlag(cmd)
	timeout := cmd.Flags().Duration("timeout", time.Minute, "how long each resource may take")
	printOnly := new(false)
	if name != "status" {
		cmd.Flags().BoolVar(printOnly, "print", false, "print the SQL, and change nothing")
	}
	cmd.RunE = func(cmd *cobra.Command, resources []string) error {
		feeds, err := selectFeeds(*path, resources)
		if err != nil {
			return err
		}
		failureCount := 0
		for _, r := range feeds {
			ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
			result, statements, err := action(ctx, r, *printOnly)
			cancel()
			label := "ok  "
			if err != nil {
				label, result = "FAIL", err.Error()
				failureCount++
			}
			printFeedResult(cmd.OutOrStdout(), fmt.Sprintf("%s  %s: %s", label, r.Resource, result), statements, *printOnly)
		}
		if failureCount > 0 {
			return fmt.Errorf("feed %s failed for %d of %d resources", name, failureCount, len(feeds))
		}
		return nil
	}
	return cmd
}

// printFeedResult makes the result a comment if asSQL, so that the output can be piped to a client.
func printFeedResult(out io.Writer, result string, statements []string, asSQL bool) {
	if asSQL {
		result = "-- " + strings.ReplaceAll(result, "\n", "\n-- ")
	}
	_, _ = fmt.Fprintln(out, result)
	for _, statement := range statements {
		_, _ = fmt.Fprintln(out, statement+";")
	}
}

// selectFeeds returns the feeds of the named resources, or all feeds if there are no names.
func selectFeeds(path string, resources []string) ([]gateway.ResourceFeed, error) {
	file, err := loadConfig(path)
	if err != nil {
		return nil, err
	}
	feeds, err := gateway.ListFeeds(file)
	if err != nil {
		return nil, err
	}
	for _, name := range resources {
		if !slices.ContainsFunc(feeds, func(r gateway.ResourceFeed) bool { return r.Resource == name }) {
			return nil, fmt.Errorf("%s has no resource named %q with known.sql", path, name)
		}
	}
	if len(feeds) == 0 {
		return nil, errors.New(path + " has no resource with known.sql, which a change feed needs")
	}
	return slices.DeleteFunc(feeds, func(r gateway.ResourceFeed) bool {
		return len(resources) > 0 && !slices.Contains(resources, r.Resource)
	}), nil
}

func installFeed(ctx context.Context, r gateway.ResourceFeed, printOnly bool) (string, []string, error) {
	if r.IsOff {
		return "skipped, because known.feed is off", nil, nil
	}
	status, err := r.Feed.GetStatus(ctx, r.Table)
	switch {
	case err != nil:
		return "", nil, err
	case status.Blocker != "":
		return "", nil, status.CheckReady(r.Table)
	case len(status.InstallSQL) == 0:
		return appendRemarks("nothing to install", status), nil, nil
	case printOnly:
		return appendRemarks("to install, run", status), status.InstallSQL, nil
	}
	statements, err := r.Feed.Install(ctx, r.Table)
	return appendRemarks("installed", status), statements, err
}

func removeFeed(ctx context.Context, r gateway.ResourceFeed, printOnly bool) (string, []string, error) {
	status, err := r.Feed.GetStatus(ctx, r.Table)
	switch {
	case err != nil:
		return "", nil, err
	case len(status.RemoveSQL) == 0:
		return "nothing to remove", nil, nil
	case printOnly:
		return "to remove, run", status.RemoveSQL, nil
	}
	statements, err := r.Feed.Remove(ctx, r.Table)
	return "removed", statements, err
}

func describeFeed(ctx context.Context, r gateway.ResourceFeed, _ bool) (string, []string, error) {
	if r.IsOff {
		return "known.feed is off", nil, nil
	}
	status, err := r.Feed.GetStatus(ctx, r.Table)
	if err == nil {
		err = status.CheckReady(r.Table)
	}
	return appendRemarks(fmt.Sprintf("table %q is ready", r.Table.Name), status), nil, err
}

// appendRemarks adds a line for the missing privilege, if any, and for each warning.
func appendRemarks(result string, status changefeed.TableStatus) string {
	if status.MissingPrivilege != "" {
		result += "\n      before serving: " + status.MissingPrivilege
	}
	for _, warning := range status.Warnings {
		result += "\n      warning: " + warning
	}
	return result
}
