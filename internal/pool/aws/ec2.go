package aws

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

const maxResponse = 256 << 20

// ec2Client calls EC2's DescribeInstances with the SDK's credentials and signer. The SDK's own package for EC2 has 700,000 lines.
type ec2Client struct {
	config   aws.Config
	endpoint string
}

func newEC2(awsConfig aws.Config) ec2Client {
	endpoint := "https://ec2." + awsConfig.Region + ".amazonaws.com"
	if strings.HasPrefix(awsConfig.Region, "cn-") {
		endpoint += ".cn"
	}
	endpoint = cmp.Or(os.Getenv("AWS_ENDPOINT_URL_EC2"), aws.ToString(awsConfig.BaseEndpoint), endpoint)
	return ec2Client{config: awsConfig, endpoint: endpoint}
}

// instanceDetails is what EC2 knows of an instance, and its group does not.
type instanceDetails struct {
	ID        string `xml:"instanceId"`
	State     string `xml:"instanceState>name"`
	Reason    string `xml:"stateReason>message"`
	PrivateIP string `xml:"privateIpAddress"`
	PublicIP  string `xml:"ipAddress"`
}

// describePage is one page of a response, or its error.
type describePage struct {
	Instances []instanceDetails `xml:"reservationSet>item>instancesSet>item"`
	Next      string            `xml:"nextToken"`
	Code      string            `xml:"Errors>Error>Code"`
	Message   string            `xml:"Errors>Error>Message"`
}

// describe returns the group's instances by their ids.
// It filters by the group's tag, since a request for ids fails as a whole while one is too new to be known.
func (e ec2Client) describe(ctx context.Context, group string) (map[string]instanceDetails, error) {
	details := map[string]instanceDetails{}
	form := url.Values{
		"Action":           {"DescribeInstances"},
		"Version":          {"2016-11-15"},
		"MaxResults":       {"1000"},
		"Filter.1.Name":    {"tag:aws:autoscaling:groupName"},
		"Filter.1.Value.1": {group},
	}
	for {
		found, err := e.call(ctx, form.Encode())
		if err != nil {
			return nil, fmt.Errorf("EC2 DescribeInstances: %w", err)
		}
		for _, instance := range found.Instances {
			details[instance.ID] = instance
		}
		if found.Next == "" {
			return details, nil
		}
		form.Set("NextToken", found.Next)
	}
}

// call sends one signed request.
func (e ec2Client) call(ctx context.Context, body string) (found describePage, err error) {
	keys, err := e.config.Credentials.Retrieve(ctx)
	if err != nil {
		return found, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.endpoint, strings.NewReader(body))
	if err != nil {
		return found, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	bodyHash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	if err := signer.NewSigner().SignHTTP(ctx, keys, request, bodyHash, "ec2", e.config.Region, time.Now()); err != nil {
		return found, err
	}
	client := cmp.Or[aws.HTTPClient](e.config.HTTPClient, http.DefaultClient)
	response, err := client.Do(request)
	if err != nil {
		return found, err
	}
	defer response.Body.Close()
	err = xml.NewDecoder(io.LimitReader(response.Body, maxResponse)).Decode(&found)
	if response.StatusCode != http.StatusOK {
		return found, fmt.Errorf("%s: %s: %s", response.Status, found.Code, found.Message)
	}
	return found, err
}
