"""Who is right where a router and its reference differ. Where they agree, neither can be ahead."""
