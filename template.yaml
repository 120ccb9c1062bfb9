AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Rickhouse, a team's knowledge store. Deploy it with `make deploy`.

Parameters:
  Model:
    Type: String
    Default: ""
    Description: A model that `rickhouse model push` has uploaded, bedrock:ID or openai:NAME. Empty keeps the store's model.
  Ranking:
    Type: String
    Default: ""
    AllowedValues: ["", semantic, hybrid]
    Description: The ranking for a search request that omits it. Here and below, an empty value selects the setting's default.
  DailyBudget:
    Type: Number
    Default: 0
    MinValue: 0
    Description: The maximum number of texts embedded per UTC day. 0 is unlimited.
  LinkThreshold: {Type: String, Default: "", AllowedPattern: '(0?\.\d+|0|1(\.0+)?)?'}
  MergeThreshold: {Type: String, Default: "", AllowedPattern: '(0?\.\d+|0|1(\.0+)?)?'}
  Judge:
    Type: String
    Default: ""
    AllowedPattern: '(off|\w[\w.-]*/\w[\w.-]*)?'
    Description: The NLI model that detects paraphrased conflicts, as owner/name, or off.
  OpenAiUrl:
    Type: String
    Default: ""
    Description: The endpoint for openai models. Empty selects OpenAI's API.
  OpenAiKey:
    Type: String
    Default: ""
    NoEcho: true
    Description: That endpoint's API key, which is stored in Secrets Manager.
  BedrockModelId:
    Type: String
    Default: ""
    Description: The one Bedrock model that the functions may invoke. Empty allows none.
  ApiDomainName:
    Type: String
    Default: ""
    AllowedPattern: '(([a-z0-9-]+\.)+[a-z0-9-]+)?'
    Description: A lowercase host name, such as kb.example.com, that serves the API at its root. OAuth clients require one.
  ApiCertificateArn:
    Type: String
    Default: ""
    AllowedPattern: '(arn:[\w-]+:acm:.+)?'
    Description: An issued ACM certificate for ApiDomainName, in this region.
  ApiHostedZoneId:
    Type: String
    Default: ""
    Description: The Route 53 zone in which to create the record for ApiDomainName. Empty creates no record.
  ExistingDomainName:
    Type: String
    Default: ""
    Description: An OpenSearch 3.5 domain in this account and region. Empty creates one.
  ExistingDomainEndpoint:
    Type: String
    Default: ""
    Description: That domain's host name.
  DomainInstanceType: {Type: String, Default: t3.medium.search}
  DomainVolumeGiB: {Type: Number, Default: 20, MinValue: 10}
  DomainNodes: {Type: Number, Default: 1, MinValue: 1}
  DomainZones:
    Type: Number
    Default: 1
    AllowedValues: [1, 2, 3]
    Description: The number of availability zones. Two require an even DomainNodes, and three require at least 3.
  IndexShards:
    Type: Number
    Default: 1
    MinValue: 1
    MaxValue: 16
    Description: A change takes effect with the next `rickhouse reindex`.
  IndexReplicas:
    Type: String
    Default: ""
    AllowedPattern: '\d*'
    Description: The number of replicas per shard. Empty selects 0 on a single node, and otherwise the domain's default.
  IndexWriteTimeoutSeconds:
    Type: Number
    Default: 3
    MinValue: 1
    Description: How long a write waits for the index. After that it is acknowledged, and indexed in the background.
  ReaderMemoryMB:
    Type: Number
    Default: 2048
    MinValue: 2048
    MaxValue: 10240
    Description: The memory of the functions that search. Raise it if `rickhouse model push` refuses a model.
  WriterMemoryMB:
    Type: Number
    Default: 3008
    MinValue: 2048
    MaxValue: 10240
    Description: The memory of the functions that embed entries. More memory adds vCPUs. A new account allows at most 3,008.
  RequestsPerSecond: {Type: Number, Default: 100, MinValue: 1}
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 7, 14, 30, 90, 180, 365]
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic to notify when an alarm fires.

Rules:
  ExistingDomainHasAnEndpoint:
    RuleCondition: !Not [!Equals [!Ref ExistingDomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref ExistingDomainEndpoint, ""]]
        AssertDescription: ExistingDomainName requires ExistingDomainEndpoint.
  TwoZonesHaveEvenNodeCount:
    RuleCondition: !Equals [!Ref DomainZones, "2"]
    Assertions:
      # Rules have no arithmetic.
      - Assert: !Contains
          - ["2", "4", "6", "8", "10", "12", "14", "16", "18", "20", "22", "24", "26", "28",
            "30", "32", "34", "36", "38", "40", "42", "44", "46", "48", "50", "52", "54",
            "56", "58", "60", "62", "64", "66", "68", "70", "72", "74", "76", "78", "80"]
          - !Ref DomainNodes
        AssertDescription: With DomainZones=2, DomainNodes must be even, and at most 80.
  ThreeZonesHaveThreeNodes:
    RuleCondition: !Equals [!Ref DomainZones, "3"]
    Assertions:
      - Assert: !Not [!Contains [["1", "2"], !Ref DomainNodes]]
        AssertDescription: With DomainZones=3, DomainNodes must be at least 3.
  ApiDomainHasCertificate:
    RuleCondition: !Not [!Equals [!Ref ApiDomainName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref ApiCertificateArn, ""]]
        AssertDescription: ApiDomainName requires ApiCertificateArn.
  ApiDomainOptionsHaveName:
    RuleCondition: !Equals [!Ref ApiDomainName, ""]
    Assertions:
      - Assert: !And [!Equals [!Ref ApiCertificateArn, ""], !Equals [!Ref ApiHostedZoneId, ""]]
        AssertDescription: ApiCertificateArn and ApiHostedZoneId require ApiDomainName.

Conditions:
  HasOneZone: !Equals [!Ref DomainZones, "1"]
  HasNoRoomForReplicas: !And
    - !Equals [!Ref ExistingDomainName, ""]
    - !Equals [!Ref DomainNodes, "1"]
    - !Equals [!Ref IndexReplicas, ""]
  HasApiDomain: !Not [!Equals [!Ref ApiDomainName, ""]]
  CreatesApiRecord: !And [!Condition HasApiDomain, !Not [!Equals [!Ref ApiHostedZoneId, ""]]]
  HasOpenAiKey: !Not [!Equals [!Ref OpenAiKey, ""]]
  CreatesDomain: !Equals [!Ref ExistingDomainName, ""]
  UsesBedrock: !Not [!Equals [!Ref BedrockModelId, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Globals:
  Function:
    CodeUri: build/bundle.zip
    Runtime: python3.14
    Architectures: [x86_64]
    # Lambda allocates a full vCPU from 1,769 MB, and embedding is CPU-bound.
    MemorySize: !Ref ReaderMemoryMB
    Timeout: 29
    # Models from the bucket are copied to /tmp.
    EphemeralStorage: {Size: 4096}
    LoggingConfig:
      LogGroup: !Ref Logs
    Environment:
      Variables:
        RICKHOUSE_ENTRIES_TABLE: !Ref EntriesTable
        RICKHOUSE_RELATIONS_TABLE: !Ref RelationsTable
        RICKHOUSE_STATE_TABLE: !Ref StateTable
        RICKHOUSE_OPENSEARCH_ENDPOINT:
          !If [CreatesDomain, !GetAtt Domain.DomainEndpoint, !Ref ExistingDomainEndpoint]
        RICKHOUSE_INDEX_NAMESPACE: !Ref AWS::StackName
        RICKHOUSE_INDEX_SHARDS: !Ref IndexShards
        RICKHOUSE_INDEX_WRITE_TIMEOUT_SECONDS: !Ref IndexWriteTimeoutSeconds
        RICKHOUSE_INDEX_REPLICAS: !If [HasNoRoomForReplicas, "0", !Ref IndexReplicas]
        # Relative to the bundle's root, which is the function's working directory.
        RICKHOUSE_MODELS_FOLDER: models
        RICKHOUSE_MODELS_BUCKET: !Ref ModelsBucket
        RICKHOUSE_MODEL: !Ref Model
        RICKHOUSE_JUDGE: !Ref Judge
        RICKHOUSE_RANKING: !Ref Ranking
        RICKHOUSE_DAILY_BUDGET: !Ref DailyBudget
        RICKHOUSE_LINK_THRESHOLD: !Ref LinkThreshold
        RICKHOUSE_MERGE_THRESHOLD: !Ref MergeThreshold
        RICKHOUSE_OPENAI_URL: !Ref OpenAiUrl
        RICKHOUSE_OPENAI_KEY_SECRET: !If [HasOpenAiKey, !Ref OpenAiSecret, ""]

Resources:
  # The API. Every handler checks the bearer token itself, so that revocation is immediate.
  # Every path and method reaches a function. Otherwise API Gateway would reject a bearer token as an invalid
  # SigV4 signature instead of returning 404.

  Api:
    Type: AWS::Serverless::Api
    Properties:
      Name: !Ref AWS::StackName
      StageName: v1
      # Without it SAM adds a second stage, "Stage", that has no throttling.
      OpenApiVersion: "3.0.1"
      EndpointConfiguration: {Type: REGIONAL}
      MethodSettings:
        - ResourcePath: "/*"
          HttpMethod: "*"
          ThrottlingRateLimit: !Ref RequestsPerSecond
          ThrottlingBurstLimit: !Ref RequestsPerSecond
      GatewayResponses:
        # API Gateway's name for a request that matches no resource.
        MISSING_AUTHENTICATION_TOKEN:
          StatusCode: 404
          ResponseTemplates:
            application/json: '{"error":true,"code":"NOT_FOUND","message":"No such route. See /openapi.json."}'
        # Not 429, which means that the daily embedding budget is exhausted.
        THROTTLED:
          StatusCode: 503
          ResponseTemplates:
            application/json: '{"error":true,"code":"INTERNAL","message":"Too many requests. Retry shortly."}'
        INTEGRATION_TIMEOUT:
          StatusCode: 503
          ResponseTemplates:
            application/json: '{"error":true,"code":"INTERNAL","message":"The request took too long. Retry with less."}'
        DEFAULT_4XX:
          StatusCode: 400
          ResponseTemplates:
            application/json: '{"error":true,"code":"INVALID_PARAMS","message":$context.error.messageString}'
        DEFAULT_5XX:
          StatusCode: 503
          ResponseTemplates:
            application/json: '{"error":true,"code":"INTERNAL","message":"The service did not answer. Retry shortly."}'

  # OAuth clients look for /.well-known/ at the origin's root, which the stage's URL cannot serve.
  ApiDomain:
    Type: AWS::ApiGateway::DomainName
    Condition: HasApiDomain
    Properties:
      DomainName: !Ref ApiDomainName
      RegionalCertificateArn: !Ref ApiCertificateArn
      EndpointConfiguration: {Types: [REGIONAL]}
      SecurityPolicy: TLS_1_2

  ApiMapping:
    Type: AWS::ApiGateway::BasePathMapping
    Condition: HasApiDomain
    Properties:
      DomainName: !Ref ApiDomain
      RestApiId: !Ref Api
      Stage: !Ref Api.Stage

  ApiRecord:
    Type: AWS::Route53::RecordSet
    Condition: CreatesApiRecord
    Properties:
      HostedZoneId: !Ref ApiHostedZoneId
      Name: !Ref ApiDomainName
      Type: A
      AliasTarget:
        DNSName: !GetAtt ApiDomain.RegionalDomainName
        HostedZoneId: !GetAtt ApiDomain.RegionalHostedZoneId

  SearchFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: rickhouse.handlers.search.handler
      Policies:
        - !Ref SearchPolicy
        - !Ref LoadModelsPolicy
        - !Ref CheckTokenPolicy
        - Statement: [{Effect: Allow, Action: "dynamodb:BatchGetItem", Resource: !GetAtt RelationsTable.Arn}]
      Events:
        Search: {Type: Api, Properties: {RestApiId: !Ref Api, Method: any, Path: /search}}

  FindSimilarFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: rickhouse.handlers.find_similar.handler
      Policies:
        - !Ref SearchPolicy
        - !Ref LoadModelsPolicy
        - !Ref CheckTokenPolicy
        - !Ref ComparePolicy
        - Statement: [{Effect: Allow, Action: "dynamodb:BatchGetItem", Resource: !GetAtt RelationsTable.Arn}]
      Events:
        FindSimilar: {Type: Api, Properties: {RestApiId: !Ref Api, Method: any, Path: /find-similar}}

  EntriesFunction:
    Type: AWS::Serverless::Function
    DependsOn: IndexSetup
    Properties:
      Handler: rickhouse.handlers.entries.handler
      MemorySize: !Ref WriterMemoryMB
      Policies:
        - !Ref SearchPolicy
        - !Ref LoadModelsPolicy
        - !Ref CheckTokenPolicy
        - !Ref ComparePolicy
        - Statement: [{Effect: Allow, Action: "dynamodb:BatchGetItem", Resource: !GetAtt RelationsTable.Arn}]
        - !Ref WriteEntriesPolicy
        - !Ref IndexEntriesPolicy
        # Saving the cursor of a store-wide `suggest_links` between requests.
        - Statement:
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:PutItem]
              Resource: !GetAtt StateTable.Arn
              Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [cursor]}}
        - !Ref UpkeepPolicy
        - !Ref CreateIndexPolicy
        # Collections, export, erase and reindex.
        - Statement:
            - Effect: Allow
              Action: [dynamodb:Query, dynamodb:GetItem, dynamodb:PutItem]
              Resource: !GetAtt StateTable.Arn
              Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [collection]}}
            - Effect: Allow
              Action: [dynamodb:Scan, dynamodb:DeleteItem]
              Resource: !GetAtt EntriesTable.Arn
            - Effect: Allow
              Action: dynamodb:PutItem
              Resource: !GetAtt StateTable.Arn
              # One transaction puts all of these, so one statement must allow them.
              Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [erased, "outbox#*", "history#*", "agenda#*", "removals#*"]}}
            - Effect: Allow
              Action: [es:ESHttpGet, es:ESHttpDelete]
              Resource: !Sub
                - arn:${AWS::Partition}:es:${AWS::Region}:${AWS::AccountId}:domain/${Name}/rickhouse_*
                - Name: !If [CreatesDomain, !Ref Domain, !Ref ExistingDomainName]
      Events:
        # Every path that no other function has. `{proxy+}` does not match the root.
        Root: {Type: Api, Properties: {RestApiId: !Ref Api, Method: any, Path: /}}
        CatchAll: {Type: Api, Properties: {RestApiId: !Ref Api, Method: any, Path: "/{proxy+}"}}

  McpFunction:
    Type: AWS::Serverless::Function
    DependsOn: IndexSetup
    Properties:
      Handler: rickhouse.handlers.mcp.handler
      MemorySize: !Ref WriterMemoryMB
      Policies:
        - !Ref SearchPolicy
        - !Ref LoadModelsPolicy
        - !Ref CheckTokenPolicy
        - !Ref ComparePolicy
        - Statement: [{Effect: Allow, Action: "dynamodb:BatchGetItem", Resource: !GetAtt RelationsTable.Arn}]
        - !Ref WriteEntriesPolicy
        - !Ref IndexEntriesPolicy
        # Saving the cursor of a store-wide `suggest_links` between requests.
        - Statement:
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:PutItem]
              Resource: !GetAtt StateTable.Arn
              Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [cursor]}}
      Events:
        Mcp: {Type: Api, Properties: {RestApiId: !Ref Api, Method: any, Path: /mcp}}

  # Asynchronous processing of write events.

  OnEntryWriteFunction:
    Type: AWS::Serverless::Function
    DependsOn: IndexSetup
    Properties:
      Handler: rickhouse.handlers.on_entry_write.handler
      MemorySize: !Ref WriterMemoryMB
      Timeout: 120
      Policies:
        - !Ref SearchPolicy
        - !Ref LoadModelsPolicy
        - !Ref ComparePolicy
        - !Ref IndexEntriesPolicy
        - !Ref UpkeepPolicy
        # Leasing judge tasks.
        - Statement:
            - Effect: Allow
              Action: dynamodb:UpdateItem
              Resource: !GetAtt StateTable.Arn
              Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: ["agenda#*"]}}
        # Upgrading a store from an earlier format. `layout` also holds the judge's throughput and last error.
        - Statement:
            - Effect: Allow
              Action: dynamodb:Scan
              Resource: !GetAtt EntriesTable.Arn
            - Effect: Allow
              Action: dynamodb:PutItem
              Resource: !GetAtt StateTable.Arn
              Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [layout]}}
            - Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:PutItem]
              Resource: !GetAtt StateTable.Arn
              Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [collection]}}
            # Earlier formats queued events under this unsharded key.
            - Effect: Allow
              Action: [dynamodb:Query, dynamodb:DeleteItem]
              Resource: !GetAtt StateTable.Arn
              Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [outbox]}}
      Events:
        Stream:
          Type: DynamoDB
          Properties:
            Stream: !GetAtt EntriesTable.StreamArn
            StartingPosition: TRIM_HORIZON
            BatchSize: 100
            FunctionResponseTypes: [ReportBatchItemFailures]
            MaximumRetryAttempts: 2
            DestinationConfig:
              OnFailure: {Type: SQS, Destination: !GetAtt FailureQueue.Arn}
        # Processes events whose stream retries are exhausted. Newer events are left to the stream.
        Sweep:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            Input: '{"older_than_seconds": 120}'

  FailureQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  IndexSetupFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: rickhouse.handlers.index_setup.handler
      Timeout: 300
      Policies:
        - !Ref CreateIndexPolicy
        - !Ref LoadModelsPolicy
        # Setup embeds a text to get the model's dimensions, before BedrockPolicy is attached to the other
        # roles.
        - !If
          - UsesBedrock
          - Statement:
              - Effect: Allow
                Action: bedrock:InvokeModel
                Resource: !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/${BedrockModelId}
          - !Ref AWS::NoValue
        - Statement:
            # Checking whether entries exist, and whether their index exists.
            - Effect: Allow
              Action: dynamodb:Scan
              Resource: !GetAtt EntriesTable.Arn
            - Effect: Allow
              Action: es:ESHttpPost
              Resource: !Sub
                - arn:${AWS::Partition}:es:${AWS::Region}:${AWS::AccountId}:domain/${Name}/rickhouse_*/_msearch
                - Name: !If [CreatesDomain, !Ref Domain, !Ref ExistingDomainName]
            - Effect: Allow
              Action: dynamodb:GetItem
              Resource: !GetAtt StateTable.Arn
              Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [layout]}}

  IndexSetup:
    Type: Custom::IndexSetup
    Properties:
      ServiceToken: !GetAtt IndexSetupFunction.Arn
      ServiceTimeout: 360
      # Changing this value reruns the setup, which adds new index fields before any function writes them.
      Format: 2
      Domain: !If [CreatesDomain, !GetAtt Domain.DomainEndpoint, !Ref ExistingDomainEndpoint]
      Replicas: !If [HasNoRoomForReplicas, "0", !Ref IndexReplicas]

  # The source of truth.

  EntriesTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}]
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      # Keys only: a stream retains records for 24 hours, and must not retain erased text.
      StreamSpecification: {StreamViewType: KEYS_ONLY}

  RelationsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  # Index state, tokens, budget, collections, outbox, history and large vectors, separated by partition key.
  StateTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  # Models that are not in the bundle. Retained with the tables, whose vectors require their model.
  ModelsBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules: [{Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}]

  # The index, which `rickhouse reindex` rebuilds from the tables. The domain has no access policy, so it
  # accepts only signed requests that an IAM policy allows.
  Domain:
    Type: AWS::OpenSearchService::Domain
    Condition: CreatesDomain
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    # Otherwise a new EngineVersion replaces the domain with an empty one.
    UpdatePolicy: {EnableVersionUpgrade: true}
    Properties:
      EngineVersion: OpenSearch_3.5
      ClusterConfig:
        InstanceType: !Ref DomainInstanceType
        InstanceCount: !Ref DomainNodes
        ZoneAwarenessEnabled: !If [HasOneZone, false, true]
        ZoneAwarenessConfig: !If [HasOneZone, !Ref AWS::NoValue, {AvailabilityZoneCount: !Ref DomainZones}]
      EBSOptions: {EBSEnabled: true, VolumeType: gp3, VolumeSize: !Ref DomainVolumeGiB}
      EncryptionAtRestOptions: {Enabled: true}
      NodeToNodeEncryptionOptions: {Enabled: true}
      DomainEndpointOptions: {EnforceHTTPS: true, TLSSecurityPolicy: Policy-Min-TLS-1-2-2019-07}

  # Unlike an environment variable, a secret is not visible in the function's configuration.
  OpenAiSecret:
    Type: AWS::SecretsManager::Secret
    Condition: HasOpenAiKey
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      SecretString: !Ref OpenAiKey

  # Permissions, one policy per capability. No function can write a token.
  # By default a role has at most 10 managed policies, including SAM's, so add new grants as inline statements.

  SearchPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:BatchGetItem
            Resource: !GetAtt EntriesTable.Arn
          - Effect: Allow
            Action: dynamodb:Query
            Resource: !GetAtt RelationsTable.Arn
          - Effect: Allow
            Action: dynamodb:GetItem
            Resource: !GetAtt StateTable.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [layout]}}
          - Effect: Allow
            Action: dynamodb:UpdateItem
            Resource: !GetAtt StateTable.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [budget]}}
          - Effect: Allow
            Action: dynamodb:Query
            Resource: !GetAtt StateTable.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: ["vectors#*"]}}
          - Effect: Allow
            Action: es:ESHttpPost
            Resource: !Sub
              - arn:${AWS::Partition}:es:${AWS::Region}:${AWS::AccountId}:domain/${Name}/rickhouse_*/_msearch
              - Name: !If [CreatesDomain, !Ref Domain, !Ref ExistingDomainName]

  LoadModelsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub ${ModelsBucket.Arn}/*
          - !If
            - HasOpenAiKey
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: !Ref OpenAiSecret
            - !Ref AWS::NoValue

  CheckTokenPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:GetItem
            Resource: !GetAtt StateTable.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [token]}}

  # Recording the outcome of a comparison as relations.
  ComparePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:PutItem, dynamodb:DeleteItem]
            Resource: !GetAtt RelationsTable.Arn
          - Effect: Allow
            Action: dynamodb:ConditionCheckItem
            Resource: !GetAtt EntriesTable.Arn

  WriteEntriesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:PutItem
            Resource: !GetAtt EntriesTable.Arn
          - Effect: Allow
            Action: [dynamodb:PutItem, dynamodb:Query]
            Resource: !GetAtt StateTable.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: ["outbox#*", "history#*", "agenda#*"]}}
          - Effect: Allow
            Action: dynamodb:Query
            Resource: !GetAtt StateTable.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: ["removals#*"]}}

  # During a change of model, indexing an entry also adds vectors to its item.
  IndexEntriesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: es:ESHttpPost
            Resource: !Sub
              - arn:${AWS::Partition}:es:${AWS::Region}:${AWS::AccountId}:domain/${Name}/rickhouse_*/_bulk
              - Name: !If [CreatesDomain, !Ref Domain, !Ref ExistingDomainName]
          - Effect: Allow
            Action: dynamodb:UpdateItem
            Resource: !GetAtt EntriesTable.Arn
          - Effect: Allow
            Action: [dynamodb:PutItem, dynamodb:DeleteItem]
            Resource: !GetAtt StateTable.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: ["vectors#*"]}}

  # Processing the outbox, and purging the residual data of erased entries.
  UpkeepPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:Query, dynamodb:BatchGetItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
            Resource: !GetAtt StateTable.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: ["outbox#*"]}}
          - Effect: Allow
            Action: [dynamodb:Query, dynamodb:DeleteItem]
            Resource: !GetAtt StateTable.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [erased, "history#*", "agenda#*"]}}
          - Effect: Allow
            Action: dynamodb:PutItem
            Resource: !GetAtt StateTable.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: ["agenda#*"]}}
          - Effect: Allow
            Action: es:ESHttpPost
            Resource: !Sub
              - arn:${AWS::Partition}:es:${AWS::Region}:${AWS::AccountId}:domain/${Name}/rickhouse_*/_flush
              - Name: !If [CreatesDomain, !Ref Domain, !Ref ExistingDomainName]
          - Effect: Allow
            Action: es:ESHttpPost
            Resource: !Sub
              - arn:${AWS::Partition}:es:${AWS::Region}:${AWS::AccountId}:domain/${Name}/rickhouse_*/_forcemerge
              - Name: !If [CreatesDomain, !Ref Domain, !Ref ExistingDomainName]

  CreateIndexPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: dynamodb:PutItem
            Resource: !GetAtt StateTable.Arn
            Condition: {ForAllValues:StringLike: {dynamodb:LeadingKeys: [layout]}}
          - Effect: Allow
            Action: es:ESHttpPut
            Resource: !Sub
              - arn:${AWS::Partition}:es:${AWS::Region}:${AWS::AccountId}:domain/${Name}/rickhouse_*_data*
              - Name: !If [CreatesDomain, !Ref Domain, !Ref ExistingDomainName]

  BedrockPolicy:
    Type: AWS::IAM::Policy
    Condition: UsesBedrock
    Properties:
      PolicyName: embed
      Roles:
        - !Ref SearchFunctionRole
        - !Ref FindSimilarFunctionRole
        - !Ref EntriesFunctionRole
        - !Ref McpFunctionRole
        - !Ref OnEntryWriteFunctionRole
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: bedrock:InvokeModel
            Resource: !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/${BedrockModelId}

  # Logs and alarms.

  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  ApiErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Requests are failing with a 5xx status.
      Namespace: AWS/ApiGateway
      MetricName: 5XXError
      Dimensions: [{Name: ApiName, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  WriteEventErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The function that indexes writes is failing.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref OnEntryWriteFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  StreamLagAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Write events are more than five minutes behind.
      Namespace: AWS/Lambda
      MetricName: IteratorAge
      Dimensions: [{Name: FunctionName, Value: !Ref OnEntryWriteFunction}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 300000
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  FailureQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Write events exhausted their stream retries. See `rickhouse status`, then purge the queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt FailureQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

Outputs:
  Url:
    Description: The value for RICKHOUSE_URL.
    Value: !If
      - HasApiDomain
      - !Sub https://${ApiDomainName}
      - !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v1
  StageUrl:
    Description: API Gateway's own URL, which works with or without ApiDomainName.
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/v1
  ApiDomainTarget:
    Condition: HasApiDomain
    Description: The target of the DNS record for ApiDomainName.
    Value: !GetAtt ApiDomain.RegionalDomainName
  ReaderMemoryMB:
    Description: With WriterMemoryMB, the limit that `rickhouse model push --stack` checks a model against.
    Value: !Sub ${ReaderMemoryMB}
  WriterMemoryMB:
    Value: !Sub ${WriterMemoryMB}
  StateTable:
    Description: The table in which `rickhouse token --stack` stores token digests.
    Value: !Ref StateTable
  ModelsBucket:
    Description: The bucket that `rickhouse model push --stack` uploads models to.
    Value: !Ref ModelsBucket
  FailureQueueUrl:
    Value: !Ref FailureQueue
