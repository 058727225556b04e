"""`ranwatch retrain`: feed → sample → candidate → gate → the model's folder."""
