"""Speed and memory, each measured against a target. A regular package, so that no installed one hides it."""
