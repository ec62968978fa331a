"""The translation between MLflow's registry and ours, for the plugin, the routes and the import."""
