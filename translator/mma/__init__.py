"""The MMA rewrite: fragment layouts, the two rule sets, and the plan that records what they decide."""
