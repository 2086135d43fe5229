# Written by `moorage pipeline`, which updates this file for as long as it has this line.
# What moorage.sh needs of Azure Pipelines and Azure Repos.

# A variable that the group lacks arrives as its own name.
[ "${FLEET_KUBECONFIG:-}" != "\$(FLEET_KUBECONFIG)" ] || unset FLEET_KUBECONFIG
[ "${PULUMI_CONFIG_PASSPHRASE:-}" != "\$(PULUMI_CONFIG_PASSPHRASE)" ] || unset PULUMI_CONFIG_PASSPHRASE
AZURE_CLIENT_ID=${AZURESUBSCRIPTION_CLIENT_ID:-}
AZURE_TENANT_ID=${AZURESUBSCRIPTION_TENANT_ID:-}

api() {
  local repository="$SYSTEM_COLLECTIONURI$SYSTEM_TEAMPROJECTID/_apis/git/repositories/$BUILD_REPOSITORY_ID"
  call "$SYSTEM_ACCESSTOKEN" "$1" "$repository/$2?api-version=7.1" "${@:3}"
}

id_token() {
  local query="api-version=7.1&serviceConnectionId=$AZURESUBSCRIPTION_SERVICE_CONNECTION_ID"
  call "$SYSTEM_ACCESSTOKEN" POST "$SYSTEM_OIDCREQUESTURI?$query" --data "" |
    jq --join-output --exit-status .oidcToken
}

reviewed_commit() { echo "$SYSTEM_PULLREQUEST_SOURCECOMMITID"; }

# Prints its number and its last commit.
merged_pull_request() {
  jq --null-input '{queries: [{type: "lastMergeCommit", items: [env.BUILD_SOURCEVERSION]}]}' |
    api POST pullrequestquery --data-binary @- |
    jq --raw-output 'first(.results[0][env.BUILD_SOURCEVERSION][]?)
      | "\(.pullRequestId) \(.lastMergeSourceCommit.commitId)"'
}

# Anyone can write a comment, so only the build service's own counts.
own_comment() {
  local me
  me=$(call "$SYSTEM_ACCESSTOKEN" GET "${SYSTEM_COLLECTIONURI}_apis/connectionData" |
    jq --raw-output --exit-status .authenticatedUser.id)
  api GET "pullRequests/$1/threads" | jq --arg me "$me" --arg start "$2" 'first(.value[]
    | .id as $thread | .comments[0] | select(.author.id == $me)
    | {$thread, id, text: (.content // "")} | select(.text | startswith($start)))'
}

post_comment() {
  local old threads="pullRequests/$SYSTEM_PULLREQUEST_PULLREQUESTID/threads"
  old=$(own_comment "$SYSTEM_PULLREQUEST_PULLREQUESTID" "$1")
  if [ -n "$old" ]; then
    jq --raw-input --slurp '{content: .}' "$2" |
      api PATCH "$threads/$(jq --raw-output '"\(.thread)/comments/\(.id)"' <<< "$old")" --data-binary @- > /dev/null
  else
    jq --raw-input --slurp '{comments: [{content: .}], status: "closed"}' "$2" |
      api POST "$threads" --data-binary @- > /dev/null
  fi
}
