package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
)

func adminCommands() []*cobra.Command {
	return []*cobra.Command{
		readyCommand(), statusCommand(), explainCommand(), changedCommand(), rebuildCommand(), resetCommand(),
		rulesCommand(), blocksCommand(), modelCommand(),
	}
}

// takes describes a command with from least to most arguments; a negative most means any number.
func takes(use, short string, least, most int) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}}
}

func readyCommand() *cobra.Command {
	return adminCommand(takes("ready", "Exit with 0 if the gateway is ready, for health checks", 0, 0), func(c *adminClient, _ []string) error {
		_, err := c.call(http.MethodGet, "/readyz", nil)
		return err
	})
}

func statusCommand() *cobra.Command {
	return adminCommand(takes("status", "Print what the dashboard shows, as JSON", 0, 0), func(c *adminClient, _ []string) error {
		return c.show(http.MethodGet, "/v1/overview", nil)
	})
}

func explainCommand() *cobra.Command {
	cmd := takes("explain RESOURCE ID", "Say whether an ID is valid, in the filter, cached and in the source", 2, 2)
	cmd.Example = "  sluice explain shops 42"
	return adminCommand(cmd, func(c *adminClient, args []string) error {
		return c.show(http.MethodGet, resourcePath(args[0], "explain?id="+url.QueryEscape(args[1])), nil)
	})
}

func changedCommand() *cobra.Command {
	cmd := takes("changed RESOURCE [ID...]", "Announce writes that did not come through the gateway", 1, -1)
	cmd.Example = "  sluice changed shops 42 43\n  sluice changed shops --all"
	deleted := cmd.Flags().Bool("deleted", false, "the IDs are gone")
	all := cmd.Flags().Bool("all", false, "anything may have changed: drop the caches and reload the filter")
	return adminCommand(cmd, func(c *adminClient, args []string) error {
		switch path := resourcePath(args[0], "changed"); {
		case *all == (len(args) > 1):
			return errors.New("give either IDs or --all")
		case *all:
			return c.post(path, map[string]any{"all": true})
		default:
			return c.post(path, map[string]any{"ids": args[1:], "deleted": *deleted})
		}
	})
}

func rebuildCommand() *cobra.Command {
	return adminCommand(takes("rebuild RESOURCE", "Rebuild a filter from its source now", 1, 1), func(c *adminClient, args []string) error {
		return c.show(http.MethodPost, resourcePath(args[0], "rebuild"), nil)
	})
}

func resetCommand() *cobra.Command {
	cmd := takes("reset RESOURCE", "Reset one client's rate limits and fingerprints", 1, 1)
	cmd.Example = "  sluice reset shops --address 203.0.113.7"
	address, user := cmd.Flags().String("address", "", "the client's address"), cmd.Flags().String("user", "", "the user")
	cmd.MarkFlagsOneRequired("address", "user")
	return adminCommand(cmd, func(c *adminClient, args []string) error {
		return c.post(resourcePath(args[0], "reset"), map[string]any{"address": *address, "user": *user})
	})
}

func rulesCommand() *cobra.Command {
	cmd := adminCommand(takes("rules", "List the rules, or change them", 0, 0), func(c *adminClient, _ []string) error {
		return c.show(http.MethodGet, "/v1/rules", nil)
	})
	cmd.Example = `  echo '{"address": "203.0.113.7", "action": "deny", "expires_in": "1h"}' | sluice rules add -`
	cmd.AddCommand(
		adminCommand(takes("add FILE", `Add the JSON rule or rules in a file, or "-"`, 1, 1), func(c *adminClient, args []string) error {
			return c.upload(http.MethodPost, "/v1/rules", args[0])
		}),
		adminCommand(takes("replace FILE", "Replace all rules but those of the config", 1, 1), func(c *adminClient, args []string) error {
			return c.upload(http.MethodPut, "/v1/rules", args[0])
		}),
		adminCommand(takes("delete ID", "Delete a rule", 1, 1), func(c *adminClient, args []string) error {
			return c.show(http.MethodDelete, "/v1/rules/"+url.PathEscape(args[0]), nil)
		}))
	return cmd
}

func blocksCommand() *cobra.Command {
	cmd := takes("blocks RESOURCE", "List the clients that the abuse layer blocks, or lift a block", 1, 1)
	lift := cmd.Flags().String("lift", "", "lift the block on this `address`")
	return adminCommand(cmd, func(c *adminClient, args []string) error {
		if *lift != "" {
			return c.show(http.MethodDelete, resourcePath(args[0], "blocks?client="+url.QueryEscape(*lift)), nil)
		}
		return c.show(http.MethodGet, resourcePath(args[0], "blocks"), nil)
	})
}

func modelCommand() *cobra.Command {
	cmd := takes("model RESOURCE", "Show the abuse detector's model, load one, or roll back", 1, 1)
	load := cmd.Flags().String("load", "", "load this model `file` into the fleet")
	rollback := cmd.Flags().Bool("rollback", false, "go back to the model before")
	cmd.MarkFlagsMutuallyExclusive("load", "rollback")
	return adminCommand(cmd, func(c *adminClient, args []string) error {
		switch {
		case *load != "":
			return c.upload(http.MethodPut, resourcePath(args[0], "model"), *load)
		case *rollback:
			return c.show(http.MethodPost, resourcePath(args[0], "model/rollback"), nil)
		}
		return c.show(http.MethodGet, resourcePath(args[0], "model"), nil)
	})
}
