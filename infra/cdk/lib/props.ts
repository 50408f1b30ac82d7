/** The parameters of the SAM template, with the same defaults. */
export interface EksJanitorSettings {
  /**
   * In `report` mode the janitor only plans and notifies, and its role has no right to change anything.
   */
  readonly mode: "fix" | "report";
  /**
   * Other regions to cover. The stack's own region is always covered.
   * @default []
   */
  readonly regions?: readonly string[];
  /**
   * Those of `regions` that an account must opt in to, such as `af-south-1`.
   * @default []
   */
  readonly optInRegions?: readonly string[];
  /**
   * The stacks that the janitor may help and retry: a list, or names separated by commas, with `*` and `?` as wildcards.
   * @default - it clears the way of any stack, and retries only `eksctl-*`
   */
  readonly stackNamePattern?: string | readonly string[];
  /**
   * The clusters that the janitor may help: a list, or names separated by commas, with `*` and `?` as wildcards.
   * @default "*"
   */
  readonly clusterNamePattern?: string | readonly string[];
  /**
   * The node roles that the janitor may free of policies: a list, or names separated by commas, with `*` and `?` as wildcards.
   * @default "eksctl-*"
   */
  readonly roleNamePattern?: string | readonly string[];
  /**
   * Delete a failed stack or nodegroup again once its way is clear. Without this, no role has the right to.
   * @default true
   */
  readonly retry?: boolean;
  /**
   * Terminate the Karpenter instances of a dead cluster.
   * @default false
   */
  readonly terminateOrphanNodes?: boolean;
  /**
   * Delete a detached network interface of unknown make when it holds a resource that is being deleted.
   * @default false
   */
  readonly removeUnownedInterfaces?: boolean;
  /**
   * An address to subscribe to notices and alarms.
   * @default - nobody is subscribed
   */
  readonly notificationEmail?: string;
  /**
   * The notices that mail and the topic's other subscribers get. Alarms always go.
   * @default "all"
   */
  readonly topicNotices?: "all" | "needs-person";
  /**
   * A Slack channel for notices and alarms, as `WORKSPACE_ID/CHANNEL_ID`.
   * @default - none
   */
  readonly slackChannel?: string;
  /**
   * A Teams channel for notices and alarms, as `TENANT_ID/TEAM_ID/CHANNEL_ID`.
   * @default - none
   */
  readonly teamsChannel?: string;
  /**
   * Create the chat topic even with no channel set, for an Amazon Q Developer configuration of your own to subscribe to.
   * @default false
   */
  readonly createChatTopic?: boolean;
  /**
   * The notices that chat gets. Alarms always go.
   * @default "needs-person"
   */
  readonly chatNotices?: "all" | "needs-person";
  /**
   * The account whose hub, in this region, also gets the notices, reports and alarms.
   * @default - no hub
   */
  readonly hubAccountId?: string;
  /**
   * The ARN of a policy to set as the permissions boundary of every role.
   * @default - no boundary
   */
  readonly permissionsBoundary?: string;
  /**
   * Create a CloudTrail trail. Without any trail, the janitor does not hear of EKS and EC2 calls.
   * @default false
   */
  readonly createTrail?: boolean;
  /**
   * The architecture that the two binaries were built for.
   * @default "x86_64"
   */
  readonly architecture?: "x86_64" | "arm64";
  /**
   * How long to keep logs and trail files: a period that CloudWatch Logs offers, of 7 days or more.
   * @default 90
   */
  readonly logRetentionDays?: number;
}

export interface EksJanitorProps extends EksJanitorSettings {
  /** A release's folder, or one that holds `intake/bootstrap` and `sweeper/bootstrap`, or `intake.zip` and `sweeper.zip`. */
  readonly binaries: string;
}
