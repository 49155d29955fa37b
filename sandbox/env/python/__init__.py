"""Works out which Python packages a project needs, and installs them."""
