"""The agent: one service at a site, which serves all of its runs with the apps that the site has named."""
