"""The signed package and the custody chain inside it. No Django: anyone can verify offline."""
