# For `prefect deploy`, from a clone that the pool's workers can reach. `segeval schedule --pool` needs no clone.
name: segeval

deployments:
  - name: nightly
    entrypoint: flows/campaign.py:run_campaign
    parameters:
      campaign: "{{ $SEGEVAL_CAMPAIGN }}"
    schedules:
      - {cron: 0 2 * * *, timezone: UTC}
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    work_pool:
      name: segeval
