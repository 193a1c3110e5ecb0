from keepsight_service.replication.urls import check_url

__all__ = ["check_url"]
