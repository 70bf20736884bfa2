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

// ec2 makes one call, with the SDK's credentials and signer. The SDK's package for EC2 has 700,000 lines.
type ec2 struct {
	account  aws.Config
	endpoint string
}

func newEC2(account aws.Config) ec2 {
	endpoint := "https://ec2." + account.Region + ".amazonaws.com"
	if strings.HasPrefix(account.Region, "cn-") {
		endpoint += ".cn"
	}
	endpoint = cmp.Or(os.Getenv("AWS_ENDPOINT_URL_EC2"), aws.ToString(account.BaseEndpoint), endpoint)
	return ec2{account: account, endpoint: endpoint}
}

type detail struct {
	ID        string `xml:"instanceId"`
	State     string `xml:"instanceState>name"`
	Reason    string `xml:"stateReason>message"`
	PrivateIP string `xml:"privateIpAddress"`
	PublicIP  string `xml:"ipAddress"`
}

type page struct {
	Instances []detail `xml:"reservationSet>item>instancesSet>item"`
	Next      string   `xml:"nextToken"`
	Code      string   `xml:"Errors>Error>Code"`
	Message   string   `xml:"Errors>Error>Message"`
}

// describe goes by the group's tag. Asking by ids fails as a whole while one is too new to be known.
func (e ec2) describe(ctx context.Context, group string) (map[string]detail, error) {
	details := map[string]detail{}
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

func (e ec2) call(ctx context.Context, body string) (found page, err error) {
	keys, err := e.account.Credentials.Retrieve(ctx)
	if err != nil {
		return found, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.endpoint, strings.NewReader(body))
	if err != nil {
		return found, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	bodyHash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	if err := signer.NewSigner().SignHTTP(ctx, keys, request, bodyHash, "ec2", e.account.Region, time.Now()); err != nil {
		return found, err
	}
	client := cmp.Or[aws.HTTPClient](e.account.HTTPClient, http.DefaultClient)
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
