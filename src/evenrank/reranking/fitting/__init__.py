"""The search for prices at which a batch meets its floors and ceilings."""
