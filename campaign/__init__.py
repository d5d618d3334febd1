"""The fault campaign: real jobs on three simulated hosts, while things break. See docs/campaign.md."""
