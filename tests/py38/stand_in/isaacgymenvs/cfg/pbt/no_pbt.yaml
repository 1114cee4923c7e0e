enabled: False
