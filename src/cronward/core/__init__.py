"""Pure decisions. Nothing here touches a clock, file, process or network: time is an argument."""
